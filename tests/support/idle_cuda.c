// The few CUDA functions that need a body for ONNX Runtime and NVIDIA's bindings to believe in an H100.
// Device memory is host memory, and no kernel ever runs: launches, copies and waits are only written to the file
// that IDLE_CUDA_TRACE names. Test code only: see idle_cuda.py.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MEMORY ((size_t)4 << 30)
#define HANDLE(name) int name(void **handle) { *handle = calloc(1, 64); return 0; }
#define ALLOCATOR(name) int name(void **address, size_t size) { return posix_memalign(address, 256, size + 1); }
#define COPY(name) int name(void *to, void *from, size_t size) { memmove(to, from, size); return 0; }
#define VALUE(name, type, value) int name(type *out) { *out = value; return 0; }
#define MEMORY_INFO(name) int name(size_t *free, size_t *total) { *free = *total = MEMORY; return 0; }
#define ATTRIBUTE(name) int name(int *out, int which) { *out = which == 75 ? 9 : which == 76 ? 0 : 1024; return 0; }
#define TRACED(name, line) int name(void) { return trace(line, ""); }

static int trace(const char *what, const char *detail) {
  FILE *file = getenv("IDLE_CUDA_TRACE") ? fopen(getenv("IDLE_CUDA_TRACE"), "a") : NULL;
  if (file) fprintf(file, "%s %s\n", what, detail), fclose(file);
  return 0;
}

#ifdef cudart
#define __HOST_DEFINES_H__
#include "driver_types.h"
static struct { const void *function; const char *name; } kernels[1 << 17];
static int kernel_count;
void __cudaRegisterFunction(void *module, const void *function, char *device_function, const char *name) {
  kernels[kernel_count].function = function, kernels[kernel_count++].name = name;
}
int __cudaGetKernel(const void **kernel, const void *function) { *kernel = function; return 0; }
static __thread dim3 next_grid;
static int last_error;
int __cudaPushCallConfiguration(dim3 grid) { next_grid = grid; return 0; }
int __cudaPopCallConfiguration(dim3 *grid) { *grid = next_grid; return 0; }
int cudaLaunchKernel(const void *function, dim3 grid) {
  char what[64];
  snprintf(what, sizeof what, "kernel of %zu blocks", (size_t)grid.x * grid.y * grid.z);
  if (getenv("IDLE_CUDA_NO_KERNELS")) return last_error = cudaErrorNoKernelImageForDevice;
  for (int n = 0; n < kernel_count; n++)
    if (kernels[n].function == function) return trace(what, kernels[n].name);
  return trace(what, "unknown");
}
int __cudaLaunchKernel(const void *kernel, dim3 grid) { return cudaLaunchKernel(kernel, grid); }
int cudaGetLastError(void) { int error = last_error; last_error = 0; return error; }
int cudaMemcpyAsync(void *to, void *from, size_t size) {
  char bytes[32];
  snprintf(bytes, sizeof bytes, "%zu", size);
  memmove(to, from, size);
  return trace("copy", bytes);
}
TRACED(cudaStreamSynchronize, "sync") TRACED(cudaDeviceSynchronize, "sync") TRACED(cudaEventSynchronize, "sync")
TRACED(cudaGraphLaunch, "replay")
HANDLE(cudaStreamCreate) HANDLE(cudaStreamCreateWithFlags) HANDLE(cudaEventCreate) HANDLE(cudaEventCreateWithFlags)
HANDLE(cudaGraphInstantiate)
ALLOCATOR(cudaMalloc) ALLOCATOR(cudaMallocHost) ALLOCATOR(cudaHostAlloc)
COPY(cudaMemcpy)
VALUE(cudaGetDeviceCount, int, 1) VALUE(cudaGetDevice, int, 0)
VALUE(cudaDriverGetVersion, int, 13000) VALUE(cudaRuntimeGetVersion, int, 13000)
MEMORY_INFO(cudaMemGetInfo) ATTRIBUTE(cudaDeviceGetAttribute)
const char *cudaGetErrorString(int error) { return "idle"; }
const char *cudaGetErrorName(int error) { return "idle"; }
int cudaStreamIsCapturing(void *stream, int *status) { *status = 0; return 0; }
int cudaStreamEndCapture(void *stream, void **graph) { *graph = calloc(1, 64); return trace("capture", ""); }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks) { *blocks = 1; return 0; }
int cudaGetDeviceProperties(struct cudaDeviceProp *p, int device) {
  *p = (struct cudaDeviceProp){
      .name = "Idle GPU", .major = 9, .totalGlobalMem = MEMORY, .warpSize = 32, .multiProcessorCount = 108,
      .maxThreadsPerBlock = 1024, .maxThreadsPerMultiProcessor = 2048, .maxThreadsDim = {1024, 1024, 64},
      .maxGridSize = {2147483647, 65535, 65535}, .sharedMemPerBlock = 49152, .sharedMemPerBlockOptin = 166912,
      .sharedMemPerMultiprocessor = 167936};
  return 0;
}
#endif

#ifdef cublas
HANDLE(cublasCreate_v2)
#endif

#ifdef cublasLt
HANDLE(cublasLtCreate)
#endif

#ifdef cuda
HANDLE(cuDevicePrimaryCtxRetain) HANDLE(cuStreamCreate)
ALLOCATOR(cuMemAlloc) ALLOCATOR(cuMemHostAlloc)
COPY(cuMemcpyHtoDAsync) COPY(cuMemcpyDtoHAsync) COPY(cuMemcpyDtoDAsync)
TRACED(cuStreamSynchronize, "sync") TRACED(cuEventSynchronize, "sync") TRACED(cuGraphLaunch, "replay")
int cuStreamEndCapture(void *stream, void **graph) { *graph = calloc(1, 64); return trace("capture", ""); }
VALUE(cuDeviceGetCount, int, 1) VALUE(cuDeviceGet, int, 0) VALUE(cuDriverGetVersion, int, 13000)
VALUE(cuDeviceTotalMem_v2, size_t, MEMORY) MEMORY_INFO(cuMemGetInfo) MEMORY_INFO(cuMemGetInfo_v2)
ATTRIBUTE(cuDeviceGetAttribute)
int cuMemsetD8Async(void *address, unsigned char value, size_t size) { memset(address, value, size); return 0; }
int cuDeviceGetName(char *name, int size) { snprintf(name, size, "Idle GPU"); return 0; }
static int nothing(void) { return 0; }
int cuGetProcAddress_v2(const char *name, void **function) {
  void *found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  *function = found ? found : (void *)nothing;
  return 0;
}
#endif
