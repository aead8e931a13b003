# CH_OPTIONAL_PART(name, NAME, description)
# Adds --disable-name, the conditional WITH_NAME, and CH_WITH_NAME (0 or 1) for the preprocessor.
AC_DEFUN([CH_OPTIONAL_PART], [
AC_ARG_ENABLE([$1], [AS_HELP_STRING([--disable-$1], [leave out $3])], [], [enable_$1=yes])
AS_IF([test "$enable_$1" = no],
      [PART_CPPFLAGS="$PART_CPPFLAGS -DCH_WITH_$2=0"],
      [PART_CPPFLAGS="$PART_CPPFLAGS -DCH_WITH_$2=1"])
AC_SUBST([PART_CPPFLAGS])
AM_CONDITIONAL([WITH_$2], [test "$enable_$1" != no])
])

# CH_WARNINGS
# Sets WARNING_CFLAGS to the warnings that this compiler knows, and adds --enable-werror.
AC_DEFUN([CH_WARNINGS], [
AC_MSG_CHECKING([which warnings $CC knows])
ch_saved_cflags=$CFLAGS
for ch_flag in -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wpointer-arith \
    -Wmissing-prototypes -Wlogical-op -Wduplicated-cond; do
    CFLAGS="$ch_saved_cflags -Werror $ch_flag"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[extern int probe;]])],
                      [WARNING_CFLAGS="$WARNING_CFLAGS $ch_flag"])
done
CFLAGS=$ch_saved_cflags
AC_MSG_RESULT([$WARNING_CFLAGS])

WARNING_NVCCFLAGS="-Xcompiler -Wall"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AS_IF([test "$enable_werror" = yes], [
    WARNING_CFLAGS="$WARNING_CFLAGS -Werror"
    WARNING_NVCCFLAGS="$WARNING_NVCCFLAGS -Werror all-warnings -Xcompiler -Werror"])
AC_SUBST([WARNING_CFLAGS])
AC_SUBST([WARNING_NVCCFLAGS])
])
