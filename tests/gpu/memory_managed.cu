// For memory.cu: a module with a managed variable.
static __managed__ float managed_variable[500];

static __global__ void add_to_managed_variable()
{
    managed_variable[threadIdx.x] += 1;
}

float *managed_variable_address()
{
    return managed_variable;
}

void launch_add_to_managed_variable()
{
    add_to_managed_variable<<<1, 500>>>();
}
