AC_PREREQ([2.69])
AC_INIT([hmem-hook], [0.1.0])
AC_CONFIG_SRCDIR([hook/provider.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG

PKG_CHECK_MODULES([FABRIC], [libfabric >= 1.17], [],
  [AC_MSG_ERROR([the headers of libfabric 1.17 or later are needed (Debian: libfabric-dev).
For one in another place, set PKG_CONFIG_PATH, or FABRIC_CFLAGS and FABRIC_LIBS.])])
AC_CHECK_HEADERS([bsd/sys/queue.h bsd/sys/tree.h], [],
  [AC_MSG_ERROR([libbsd's headers are needed (Debian: libbsd-dev)])])
AC_SEARCH_LIBS([dlopen], [dl])

dnl Only the tests need what follows.
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_VAR([CUDA_CFLAGS], [where cuda.h is, to check our declarations against it])
AS_IF([test -z "$CUDA_CFLAGS" && test -f "${CUDA_HOME:-/usr/local/cuda}/include/cuda.h"],
  [CUDA_CFLAGS="-isystem ${CUDA_HOME:-/usr/local/cuda}/include"])
saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $CUDA_CFLAGS -D__HIP_PLATFORM_AMD__"
AC_CHECK_HEADERS([cuda.h hip/hip_runtime_api.h hsa/hsa.h level_zero/ze_api.h])
AC_CHECK_DECLS([zeMemPutIpcHandle], [], [], [#include <level_zero/ze_api.h>])
CPPFLAGS=$saved_CPPFLAGS

dnl The stand-in for an EFA device needs rdma-core's headers (Debian: libibverbs-dev).
AC_CHECK_TYPE([struct efadv_cq_init_attr], [have_efadv=yes], [have_efadv=no],
  [#include <infiniband/efadv.h>])
AM_CONDITIONAL([HAVE_EFADV], [test "$have_efadv" = yes])

AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
WARNINGS="-Wall -Wextra -Wno-unused-parameter -Wshadow -Wformat=2 -Wstrict-prototypes"
WARNINGS="$WARNINGS -Wmissing-prototypes -Wpointer-arith -Wundef -Wvla"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
