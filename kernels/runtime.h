/* What an operator sees of ONNX Runtime: its tensors, its attributes and the session's threads. */
#pragma once

#include "kernels.h"

enum { MAX_INPUTS = 9, MAX_RANK = 4 };

typedef struct {
    const void *data;         /* NULL for an optional input that is left out */
    size_t rank, count;       /* count: of all its elements */
    int64_t shape[MAX_RANK];
} Tensor;

/* Every operator may have any of these. One that the node lacks is 0. */
typedef struct {
    int64_t columns, groups, activation, rotation, heads, causal, local, window, small, int16, offset, bf16;
    float scale, epsilon;
} Attributes;

typedef struct {
    Threads threads;
    Attributes attributes;
    Tensor inputs[MAX_INPUTS];
    void *context, *status;   /* the runtime's own */
} Call;

typedef struct {
    const char *name;
    const char *inputs;       /* a letter each: F for float, B int8, S int16, I int32. In lower case it is optional. */
    const char *(*compute)(Call *call); /* gives what went wrong, or NULL */
} Operator;

/* The one output: floats of the first input's shape, but with `last` on the last axis. NULL if it is empty, or if the
 * runtime has failed, which is then reported. */
float *make_output(Call *call, size_t last);

enum { OPERATOR_COUNT = 11 };
extern const Operator OPERATORS[OPERATOR_COUNT];
