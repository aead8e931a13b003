# CH_PAPI
# Finds the PAPI that has the component. Only the example and the tests link it.
AC_DEFUN([CH_PAPI], [
AC_ARG_WITH([papi],
    [AS_HELP_STRING([--with-papi=DIR],
        [a PAPI built with the cudahook component, for the example and the PAPI and GPU tests])],
    [], [with_papi=no])
AS_IF([test "$with_papi" != no], [
    PAPI_ROOT=$with_papi
    CH_FIND_DIRECTORY([PAPI_INCLUDEDIR], [papi.h], ["$PAPI_ROOT/include"],
        [--with-papi needs the folder that PAPI was installed in, not '$PAPI_ROOT'])
    CH_FIND_DIRECTORY([PAPI_LIBDIR], [libpapi.so], ["$PAPI_ROOT/lib" "$PAPI_ROOT/lib64"],
        [$PAPI_ROOT has no shared PAPI library])
    PAPI_CPPFLAGS="-isystem $PAPI_INCLUDEDIR"])

# PAPI is looked for beside an installed program, then in quickstart's build/install as seen from
# a test, then where it is now. So both trees can be moved.
AC_SUBST([PAPI_RUNPATH],
    ["-Wl,--enable-new-dtags,-rpath,'\$\$ORIGIN/../lib:\$\$ORIGIN/../../../install/lib:$PAPI_LIBDIR'"])
AC_SUBST([PAPI_ROOT])
AC_SUBST([PAPI_CPPFLAGS])
AM_CONDITIONAL([WITH_PAPI], [test "$with_papi" != no])
])
