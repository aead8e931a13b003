/* Counter data that was recorded on a card: see tests/data/README.md. */
#ifndef RECORDED_IMAGE_H
#define RECORDED_IMAGE_H

#include "tap.h"

#include <stdint.h>

enum { MAX_IMAGE = 1 << 20 };

struct image {
    uint8_t *data;
    size_t size;
};

static inline struct image load_image(const char *name)
{
    char command[256];
    snprintf(command, sizeof command, "gzip -dc \"${TOP_SRCDIR:-.}/tests/data/gh100-%s.bin.gz\"",
             name);
    FILE *pipe = popen(command, "r"); // NOLINT(cert-env33-c): a fixed command
    struct image image = {.data = malloc(MAX_IMAGE)};
    tap_require(pipe && image.data);
    image.size = fread(image.data, 1, MAX_IMAGE, pipe);
    tap_require(pclose(pipe) == 0);
    return image;
}

#endif
