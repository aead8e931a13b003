AC_PREREQ([2.69])
AC_INIT([cudahook], [0.2.0])
AC_CONFIG_SRCDIR([src/base/status.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.13 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_AWK
AM_PROG_AR
LT_INIT([disable-static])

CH_WARNINGS
CH_CUDA
CH_PAPI
CH_OTF2
CH_LIBDW
AC_CHECK_DECL([ZSTD_compressStream2], [],
  [AC_MSG_ERROR([zstd.h 1.4 or later is needed: install libzstd-dev, or name its folder in CPPFLAGS])],
  [[#include <zstd.h>]])
CH_OPTIONAL_PART([trace], [TRACE], [timelines and trace events])
CH_OPTIONAL_PART([sass], [SASS], [instruction traces])

AM_CONDITIONAL([WITH_MATH_LIBRARIES],
  [test -e "$CUDA_LIBDIR/libcublas.so" && test -e "$CUDA_LIBDIR/libcufft.so"])

AC_CONFIG_FILES([Makefile cudahook.pc])
AC_OUTPUT

AC_MSG_NOTICE([cudahook $PACKAGE_VERSION
  prefix              $prefix
  CUDA Toolkit        $CUDA_ROOT
  CUPTI               $CUPTI_LIBDIR
  PAPI                ${PAPI_ROOT:-none: the example and the PAPI and GPU tests are left out}
  OTF2 export         $have_otf2
  call stacks         $have_libdw
  timelines           $enable_trace
  instruction traces  $enable_sass])
