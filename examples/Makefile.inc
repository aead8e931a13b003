# The static runtime lets the installed example run wherever the tree is moved.
bin_PROGRAMS += examples/cudahook-example
examples_cudahook_example_SOURCES = examples/example.cu examples/no_gpu.c examples/no_gpu.h
examples_cudahook_example_LDADD = libcore.la $(STATIC_CUDA_PROGRAM)
