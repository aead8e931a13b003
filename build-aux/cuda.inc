# Rules for CUDA C++, and what a program that uses PAPI or CUDA names in its _LDADD:
#   $(PAPI_PROGRAM)          C, with PAPI
#   $(CUDA_PROGRAM)          .cu, with PAPI and the shared CUDA runtime
#   $(STATIC_CUDA_PROGRAM)   .cu, with PAPI and the static CUDA runtime
#   $(DRIVER_PROGRAM)        C, with PAPI and the driver API
PAPI_PROGRAM = -L$(PAPI_LIBDIR) -lpapi -ldl -lm $(PAPI_RUNPATH)
CUDA_PROGRAM = $(PAPI_PROGRAM) -L$(CUDA_LIBDIR) -lcudart -lstdc++ $(CUDA_RUNPATH)
STATIC_CUDA_PROGRAM = $(PAPI_PROGRAM) -L$(CUDA_LIBDIR) -lcudart_static -lstdc++ -lrt
DRIVER_PROGRAM = $(PAPI_PROGRAM) $(LATE_DRIVER)

# Machine code for Hopper, and PTX that the driver compiles for any other card.
CUDA_ARCHS = -gencode arch=compute_90,code=sm_90 \
	-gencode arch=compute_$(CUDA_OLDEST_ARCH),code=compute_$(CUDA_OLDEST_ARCH)
# A test that needs a newer feature sets its own: tests/gpu/name.o: CUDA_ARCHS = -arch=sm_90
NVCC_COMPILE = $(NVCC) -std=c++17 -Wno-deprecated-gpu-targets $(CUDA_ARCHS) \
	-I$(srcdir)/src -I$(srcdir)/tests $(PART_CPPFLAGS) $(CUDA_CPPFLAGS) $(PAPI_CPPFLAGS) \
	$(WARNING_NVCCFLAGS) $(NVCCFLAGS) -MMD -MP -MF $@.d -MT $@

nvcc_verbose = $(nvcc_verbose_@AM_V@)
nvcc_verbose_ = $(nvcc_verbose_@AM_DEFAULT_V@)
nvcc_verbose_0 = @echo "  NVCC    " $@;

SUFFIXES = .cu .fatbin
.cu.$(OBJEXT):
	$(nvcc_verbose)$(MKDIR_P) $(@D) && $(NVCC_COMPILE) -Xcompiler -fPIC -c -o $@ $<
.cu.fatbin:
	$(nvcc_verbose)$(MKDIR_P) $(@D) && $(NVCC_COMPILE) -fatbin -o $@ $<

# NAME.cu gives NAME_image.c, which defines `const unsigned char ch_NAME_image[]`.
%_image.c: %.fatbin $(srcdir)/build-aux/embed
	$(AM_V_GEN)$(srcdir)/build-aux/embed ch_$(*F)_image $< >$@.tmp && mv $@.tmp $@
.PRECIOUS: %.fatbin

nvcc_products = $(wildcard $(foreach d,examples src/* tests/*,$d/*.d $d/*.fatbin $d/*_image.c))
CLEANFILES += $(nvcc_products)
-include $(filter %.d,$(nvcc_products))
