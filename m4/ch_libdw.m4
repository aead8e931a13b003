# CH_LIBDW
# Adds --with-libdw. Sets LIBDW_LIBS, have_libdw and the conditional WITH_LIBDW.
# The library is used if it is found, and its absence is an error only if it was asked for.
AC_DEFUN([CH_LIBDW], [
AC_ARG_WITH([libdw],
  [AS_HELP_STRING([--with-libdw], [name the frames of call stacks (default: if libdw is found)])],
  [], [with_libdw=check])
have_libdw=no
AS_IF([test "$with_libdw" != no],
  [AC_CHECK_HEADER([elfutils/libdwfl.h],
    [AC_CHECK_LIB([dw], [dwfl_begin], [have_libdw=yes LIBDW_LIBS=-ldw])])])
AS_IF([test "$have_libdw" = no && test "$with_libdw" != no && test "$with_libdw" != check],
      [AC_MSG_ERROR([libdw was asked for but not found: install libdw-dev or elfutils-devel])])
AC_SUBST([LIBDW_LIBS])
AM_CONDITIONAL([WITH_LIBDW], [test "$have_libdw" = yes])
])
