/* The library's entry points, and its use of ONNX Runtime's C interface.
 *
 * The runtime's wheel has no headers. Its interface is a table of functions that only ever grows at the end, so the
 * few that are needed here are declared by their position in `OrtApi`.
 */
#define _DEFAULT_SOURCE
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

#if AMX && defined(__linux__) && defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux gives a process the tile registers only when it asks for them. */
static bool request_amx(void) {
    enum { NEEDED = 3 << 24 | BF16 << 22, /* the tiles, and their products in int8 and bf16 */
           ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (d & NEEDED) == NEEDED &&
           !syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA);
}
#else
static bool request_amx(void) { return false; }
#endif

#define EXPORTED __attribute__((visibility("default")))

enum { API_VERSION = 17, OPERATOR_VERSION = 16, ORT_FAIL = 1 };

typedef void Status;
typedef void (*Function)(void);
static const Function *api;

#define CreateStatus ((Status * (*)(int, const char *)) api[0])
#define CreateCustomOpDomain ((Status * (*)(const char *, void **)) api[26])
#define CustomOpDomain_Add ((Status * (*)(void *, const void *)) api[27])
#define AddCustomOpDomain ((Status * (*)(void *, void *)) api[28])
#define GetTensorMutableData ((Status * (*)(void *, void **)) api[51])
#define GetDimensionsCount ((Status * (*)(const void *, size_t *)) api[61])
#define GetDimensions ((Status * (*)(const void *, int64_t *, size_t)) api[62])
#define GetTensorTypeAndShape ((Status * (*)(const void *, void **)) api[65])
#define KernelInfoGetAttribute_float ((Status * (*)(const void *, const char *, float *)) api[85])
#define KernelInfoGetAttribute_int64 ((Status * (*)(const void *, const char *, int64_t *)) api[86])
#define KernelContext_GetInputCount ((Status * (*)(const void *, size_t *)) api[88])
#define KernelContext_GetInput ((Status * (*)(const void *, size_t, void **)) api[90])
#define KernelContext_GetOutput ((Status * (*)(void *, size_t, const int64_t *, size_t, void **)) api[91])
#define ReleaseStatus ((void (*)(Status *))api[93])
#define ReleaseTensorTypeAndShapeInfo ((void (*)(void *))api[99])
#define KernelContext_ParallelFor ((Status * (*)(const void *, Task *, size_t, size_t, void *)) api[274])

/* `OrtCustomOp` as of OPERATOR_VERSION, and then the operator that it stands for. */
typedef struct CustomOp CustomOp;
struct CustomOp {
    uint32_t version;
    Function CreateKernel;
    const char *(*GetName)(const CustomOp *);
    const char *(*GetExecutionProviderType)(const CustomOp *);
    int (*GetInputType)(const CustomOp *, size_t);
    size_t (*GetInputTypeCount)(const CustomOp *);
    int (*GetOutputType)(const CustomOp *, size_t);
    size_t (*GetOutputTypeCount)(const CustomOp *);
    Function KernelCompute;
    void (*KernelDestroy)(void *);
    int (*GetInputCharacteristic)(const CustomOp *, size_t);
    int (*GetOutputCharacteristic)(const CustomOp *, size_t);
    int (*GetInputMemoryType)(const CustomOp *, size_t);
    Function for_variadic_operators[4];
    Status *(*CreateKernelV2)(const CustomOp *, const void *, const void *, void **);
    Status *(*KernelComputeV2)(void *, void *);
    Function of_later_versions[8];
    const Operator *operator;
};

typedef struct {
    const Operator *operator;
    Attributes attributes;
} Kernel;

static Status *create_kernel(const CustomOp *op, const void *same_api, const void *info, void **made) {
    (void)same_api;
    Kernel *kernel = *made = calloc(1, sizeof *kernel);
    if (!kernel) return CreateStatus(ORT_FAIL, "Failed to allocate memory");
    kernel->operator = op->operator;
#define READ(type, name) ReleaseStatus(KernelInfoGetAttribute_##type(info, #name, &kernel->attributes.name))
    READ(int64, columns), READ(int64, groups), READ(int64, activation), READ(int64, rotation);
    READ(int64, heads), READ(int64, causal), READ(int64, local), READ(int64, window);
    READ(int64, small), READ(int64, int16), READ(int64, offset), READ(int64, bf16);
    READ(float, scale), READ(float, epsilon);
#undef READ
    return NULL;
}

static Status *read_input(void *context, size_t number, Tensor *tensor) {
    void *value = NULL, *info, *data = NULL;
    Status *status = KernelContext_GetInput(context, number, &value);
    if (status || !value || (status = GetTensorTypeAndShape(value, &info))) return status;
    status = GetDimensionsCount(info, &tensor->rank);
    if (!status && (tensor->rank < 1 || tensor->rank > MAX_RANK)) status = CreateStatus(ORT_FAIL, "an input has no or too many axes");
    if (!status) status = GetDimensions(info, tensor->shape, tensor->rank);
    ReleaseTensorTypeAndShapeInfo(info);
    if (status || (status = GetTensorMutableData(value, &data))) return status;
    tensor->data = data, tensor->count = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++) tensor->count *= (size_t)tensor->shape[axis];
    return NULL;
}

float *make_output(Call *call, size_t last) {
    Tensor y = call->inputs[0];
    void *value, *data = NULL;
    y.shape[y.rank - 1] = (int64_t)last;
    call->status = KernelContext_GetOutput(call->context, 0, y.shape, y.rank, &value);
    if (!call->status && y.count) call->status = GetTensorMutableData(value, &data);
    return data;
}

static void run_tasks(Threads *threads, Task *task, size_t count, void *work) {
    Call *call = (Call *)threads;
    if (!call->status) call->status = KernelContext_ParallelFor(call->context, task, count, 0, work);
}

static Status *compute(void *state, void *context) {
    const Kernel *kernel = state;
    Call call = {.threads = {run_tasks}, .attributes = kernel->attributes, .context = context};
    size_t count = 0;
    Status *status = KernelContext_GetInputCount(context, &count);
    for (size_t n = 0; n < count && !status; n++) status = read_input(context, n, &call.inputs[n]);
    if (status) return status;
    const char *fault = kernel->operator->compute(&call);
    return call.status ? call.status : fault ? CreateStatus(ORT_FAIL, fault) : NULL;
}

static const char *get_name(const CustomOp *op) { return op->operator->name; }
static const char *get_provider(const CustomOp *op) { return (void)op, "CPUExecutionProvider"; }
static size_t count_inputs(const CustomOp *op) { return strlen(op->operator->inputs); }
static size_t count_outputs(const CustomOp *op) { return (void)op, 1; }
static int is_optional(const CustomOp *op, size_t n) { return op->operator->inputs[n] >= 'a'; }
static int the_default(const CustomOp *op, size_t n) { return (void)op, (void)n, 0; }
static int get_output_type(const CustomOp *op, size_t n) { return (void)op, (void)n, 1; }

static int get_input_type(const CustomOp *op, size_t n) { /* ONNX's numbers */
    const char letter = op->operator->inputs[n];
    return letter == 'B' ? 3 : letter == 'S' ? 5 : letter == 'I' ? 6 : 1;
}

typedef struct {
    const Function *(*GetApi)(uint32_t version);
} ApiBase;

/* ONNX Runtime calls this for each session. The domain is made once, and lasts as long as the process. */
EXPORTED Status *RegisterCustomOps(void *options, const ApiBase *base) {
    static CustomOp ops[OPERATOR_COUNT];
    static void *domain;
    api = base->GetApi(API_VERSION);
    if (!domain) {
        request_amx();
        void *made = NULL;
        Status *status = CreateCustomOpDomain("qaeval", &made);
        for (size_t n = 0; n < OPERATOR_COUNT && !status; n++) {
            ops[n] = (CustomOp){.version = OPERATOR_VERSION,
                                .GetName = get_name,
                                .GetExecutionProviderType = get_provider,
                                .GetInputType = get_input_type,
                                .GetInputTypeCount = count_inputs,
                                .GetOutputType = get_output_type,
                                .GetOutputTypeCount = count_outputs,
                                .KernelDestroy = free,
                                .GetInputCharacteristic = is_optional,
                                .GetOutputCharacteristic = the_default,
                                .GetInputMemoryType = the_default,
                                .CreateKernelV2 = create_kernel,
                                .KernelComputeV2 = compute,
                                .operator = &OPERATORS[n]};
            status = CustomOpDomain_Add(made, &ops[n]);
        }
        if (status) return status;
        domain = made;
    }
    return AddCustomOpDomain(options, domain);
}

/* Of the operators and their packed layouts. It equals KERNEL_VERSION in engine/backends/kernels.py. */
EXPORTED int qaeval_kernel_version(void) { return 3; }

/* Whether this CPU, and its operating system, can run the rest of the library. */
EXPORTED int qaeval_cpu_is_supported(void) {
    int supported = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (VECTOR_BITS == 512)
        supported = supported && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
#if VNNI && WINOGRAD /* of AMD's cores, Zen 5 is the first with this instruction */
    supported = supported && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect");
#endif
    return supported && (!VNNI || __builtin_cpu_supports("avx512vnni")) && (!AMX || request_amx());
}
