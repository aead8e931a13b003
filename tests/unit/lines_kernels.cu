// The division is a routine of the compiler's, which lies behind the kernel's last line.
extern "C" __global__ void divide(double *x)
{
    x[0] = x[1] / x[2];
}
