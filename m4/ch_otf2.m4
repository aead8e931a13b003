# CH_OTF2
# Adds --with-otf2[=PREFIX]. Sets OTF2_CPPFLAGS, OTF2_LIBS, have_otf2 and the conditional WITH_OTF2.
# The library is used if it is found, and its absence is an error only if it was asked for.
AC_DEFUN([CH_OTF2], [
AC_ARG_WITH([otf2],
  [AS_HELP_STRING([--with-otf2@<:@=PREFIX@:>@], [export to OTF2 (default: if libotf2 is found)])],
  [], [with_otf2=check])
have_otf2=no
AS_CASE([$with_otf2],
  [no], [],
  [yes|check], [
    AC_PATH_PROG([OTF2_CONFIG], [otf2-config])
    OTF2_LIBS=-lotf2
    AS_IF([test -n "$OTF2_CONFIG"], [
      OTF2_CPPFLAGS=$("$OTF2_CONFIG" --cflags)
      OTF2_LIBS="$("$OTF2_CONFIG" --ldflags) $("$OTF2_CONFIG" --libs)"])],
  [OTF2_CPPFLAGS="-isystem $with_otf2/include"
   OTF2_LIBS="-L$with_otf2/lib -Wl,-rpath,$with_otf2/lib -lotf2 -lm"])

AS_IF([test "$with_otf2" != no], [
    AC_MSG_CHECKING([for libotf2 2.0 or later])
    ch_saved_cppflags=$CPPFLAGS ch_saved_libs=$LIBS
    CPPFLAGS="$CPPFLAGS $OTF2_CPPFLAGS"
    # Static if possible: `cudahook run` must start on compute nodes that lack the library.
    ch_static_otf2="$(echo " $OTF2_LIBS " | sed 's/ -lotf2 / -l:libotf2.a /') -lm"
    for ch_otf2_libs in "$ch_static_otf2" "$OTF2_LIBS"; do
        LIBS="$ch_otf2_libs $ch_saved_libs"
        AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <otf2/otf2.h>
                                          _Static_assert(OTF2_VERSION_MAJOR >= 2, "too old");]],
                                        [[return OTF2_Archive_Close(0);]])],
                       [have_otf2=yes OTF2_LIBS=$ch_otf2_libs; break])
    done
    CPPFLAGS=$ch_saved_cppflags LIBS=$ch_saved_libs
    AC_MSG_RESULT([$have_otf2])])
AS_IF([test "$have_otf2" = no && test "$with_otf2" != no && test "$with_otf2" != check],
      [AC_MSG_ERROR([libotf2 was asked for but not found: install it, or give --with-otf2=PREFIX])])
AS_IF([test "$have_otf2" = no], [OTF2_CPPFLAGS= OTF2_LIBS=])
AC_SUBST([OTF2_CPPFLAGS])
AC_SUBST([OTF2_LIBS])
AM_CONDITIONAL([WITH_OTF2], [test "$have_otf2" = yes])
])
