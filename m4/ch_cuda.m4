# CH_FIND_DIRECTORY(variable, file, directories, what to say if none of them holds the file)
AC_DEFUN([CH_FIND_DIRECTORY], [
AC_MSG_CHECKING([for $2])
$1=
for ch_directory in $3; do
    AS_IF([test -r "$ch_directory/$2"], [$1=$ch_directory; break])
done
AC_MSG_RESULT([${$1:-no}])
AS_IF([test -z "[$]$1"], [AC_MSG_ERROR([$4])])
AC_SUBST([$1])
])

# CH_CUDA
# Finds nvcc, the runtime and CUPTI in the toolkit's own layout, in extras/CUPTI, in conda's
# targets/ folder or in a distribution's /usr. The library links none of them.
AC_DEFUN([CH_CUDA], [
AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda=DIR],
        [CUDA Toolkit 12.6 or later @<:@CUDA_HOME, else nvcc's, else /usr/local/cuda@:>@])],
    [CUDA_ROOT=$withval], [CUDA_ROOT=$CUDA_HOME])
AS_IF([test -z "$CUDA_ROOT"], [
    ch_nvcc=`command -v nvcc || echo /usr/local/cuda/bin/nvcc`
    CUDA_ROOT=${ch_nvcc%/bin/nvcc}])
AC_SUBST([CUDA_ROOT])
AC_ARG_WITH([cupti], [AS_HELP_STRING([--with-cupti=DIR], [CUPTI, if it is not the toolkit's])])

AC_ARG_VAR([NVCC], [CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [CUDA compiler flags])
AC_PATH_PROG([NVCC], [nvcc], [], [$CUDA_ROOT/bin])
AS_IF([test -z "$NVCC"],
      [AC_MSG_ERROR([no nvcc in $CUDA_ROOT/bin: name the CUDA Toolkit with --with-cuda=DIR])])
: ${NVCCFLAGS=-O2}

ch_cuda_includes= ch_cuda_libs= ch_cupti_includes= ch_cupti_libs=
for ch_root in "$CUDA_ROOT" "$CUDA_ROOT"/targets/*-linux; do
    ch_cuda_includes="$ch_cuda_includes $ch_root/include"
    ch_cuda_libs="$ch_cuda_libs $ch_root/lib64 $ch_root/lib $ch_root/lib/$host_cpu-linux-gnu"
done
ch_root=${with_cupti:-$CUDA_ROOT}
for ch_root in "$ch_root" "$ch_root/extras/CUPTI" "$ch_root"/targets/*-linux; do
    ch_cupti_includes="$ch_cupti_includes $ch_root/include"
    ch_cupti_libs="$ch_cupti_libs $ch_root/lib64 $ch_root/lib $ch_root/lib/$host_cpu-linux-gnu"
done
CH_FIND_DIRECTORY([CUDA_INCLUDEDIR], [cuda.h], [$ch_cuda_includes],
    [$CUDA_ROOT has no cuda.h: name the CUDA Toolkit with --with-cuda=DIR])
CH_FIND_DIRECTORY([CUDA_LIBDIR], [libcudart_static.a], [$ch_cuda_libs],
    [$CUDA_ROOT has no CUDA runtime: name the CUDA Toolkit with --with-cuda=DIR])
CH_FIND_DIRECTORY([CUPTI_INCLUDEDIR], [cupti_range_profiler.h], [$ch_cupti_includes],
    [no CUPTI of CUDA 12.6 or later: name one with --with-cuda=DIR or --with-cupti=DIR])
AS_IF([test "$enable_trace" != no], [
    CH_FIND_DIRECTORY([NVTX_INCLUDEDIR], [nvtx3/nvToolsExt.h], [$ch_cuda_includes],
        [$CUDA_ROOT has no NVTX headers: install them there, or use --disable-trace])])
# Conda links libcupti into lib/, but not this library, which is loaded from beside it.
CH_FIND_DIRECTORY([CUPTI_LIBDIR], [libcheckpoint.so], [$ch_cupti_libs],
    [CUPTI's headers are there, but not its libraries: name one with --with-cupti=DIR])

# Naming /usr/include with -isystem would break #include_next.
for ch_directory in "$CUPTI_INCLUDEDIR" "$CUDA_INCLUDEDIR" $NVTX_INCLUDEDIR; do
    AS_CASE(["$CUDA_CPPFLAGS /usr/include "], [*" $ch_directory "*], [],
            [CUDA_CPPFLAGS="$CUDA_CPPFLAGS -isystem $ch_directory"])
done
# CUPTI 13.2 uses bool without declaring it for C.
AS_IF([grep '^ *bool ' "$CUPTI_INCLUDEDIR/cupti_profiler_target.h" >/dev/null 2>&1],
      [CUDA_CPPFLAGS="$CUDA_CPPFLAGS -include stdbool.h"])
AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([CUDA_RUNPATH], ["-Wl,-rpath,$CUDA_LIBDIR"])
# With -lcuda a test could not start where there is no driver. These flags leave its cu* calls for
# the loader to bind at first use, after tap_require_gpu() has opened the driver.
AC_SUBST([LATE_DRIVER],
    [-Wl,--export-dynamic,--unresolved-symbols=ignore-in-object-files,-z,lazy])

AC_MSG_CHECKING([for the oldest architecture that nvcc knows])
CUDA_OLDEST_ARCH=`"$NVCC" --list-gpu-arch | sed -n 's/^compute_//p' | sort -n | sed 1q`
AS_IF([test -z "$CUDA_OLDEST_ARCH"], [AC_MSG_ERROR([$NVCC --list-gpu-arch failed])])
AC_MSG_RESULT([$CUDA_OLDEST_ARCH])
AC_SUBST([CUDA_OLDEST_ARCH])
])
