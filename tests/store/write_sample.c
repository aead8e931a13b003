/* Writes the run of sample.h into a folder that exists. */
#include "store/sample.h"

int main(int argc, char **argv)
{
    tap_require(argc == 2);
    sample_first_rank(argv[1]);
    sample_second_rank(argv[1]);
    return EXIT_SUCCESS;
}
