/* AMX's tiles, as every product configures them: 16 lines each. A step takes two of input and two of weights. */
#pragma once

#include "quantize.h"

enum { SIDE = 16, TILE = SIDE * LINE, STEP = 2 * TILE };

static const struct {
    uint8_t palette, reserved[15];
    uint16_t bytes[16];
    uint8_t rows[16];
} FULL_TILES = {.palette = 1,
                .bytes = {LINE, LINE, LINE, LINE, LINE, LINE, LINE, LINE},
                .rows = {SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE}};
