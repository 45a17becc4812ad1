/* A libcuda.so.1 with two H100s that run nothing. It keeps each thread's stack of contexts as the real driver
   does, refuses work in the wrong context, and records the latest launch. Any other call succeeds. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_IMAGE = 200, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_FOUND = 500 };
enum { CAPABILITY_MAJOR = 75, FIRST_CONTEXT = 0x100, SOME_MEGABYTES = 1 << 20 };

int version = 13000, arguments = 0;
int64_t launch[12]; /* The context, blocks, threads, shared bytes and stream, and then the arguments. */
static __thread int64_t contexts[16];
static __thread int depth;
static const char *image;

static int64_t current(void) { return depth ? contexts[depth - 1] : 0; }
static int succeed(void) { return SUCCESS; }

int cuInit(int flags) { return SUCCESS; }
int cuDriverGetVersion(int *found) { *found = version; return SUCCESS; }
int cuDeviceGetCount(int *count) { *count = 2; return SUCCESS; }
int cuDeviceGet(int *device, int index) { *device = index; return SUCCESS; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "H100"); return SUCCESS; }
int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, device, 16); return SUCCESS; }
int cuDeviceGetAttribute(int *value, int kind, int device) { *value = kind == CAPABILITY_MAJOR ? 9 : 0; return SUCCESS; }
int cuDevicePrimaryCtxRetain(int64_t *context, int device) { *context = FIRST_CONTEXT + device; return SUCCESS; }
int cuCtxGetCurrent(int64_t *context) { *context = current(); return SUCCESS; }
int cuCtxGetDevice(int *device) { *device = current() - FIRST_CONTEXT; return depth ? SUCCESS : INVALID_CONTEXT; }
int cuCtxPushCurrent(int64_t context) { contexts[depth++] = context; return SUCCESS; }
int cuCtxSetCurrent(int64_t context) { depth -= depth > 0; return context ? cuCtxPushCurrent(context) : SUCCESS; }

int cuCtxPopCurrent(int64_t *context) {
    if (!depth) return INVALID_CONTEXT;
    depth--;
    if (context) *context = contexts[depth];
    return SUCCESS;
}

/* A module and its function are both known by the context that they were loaded in. */
int cuModuleLoadData(int64_t *module, const char *cubin) {
    *module = current();
    image = cubin;
    return !depth ? INVALID_CONTEXT : memcmp(cubin, "\177ELF", 4) ? INVALID_IMAGE : SUCCESS;
}

int cuModuleGetFunction(int64_t *function, int64_t module, const char *name) {
    *function = module;
    return memmem(image, SOME_MEGABYTES, name, strlen(name) + 1) ? SUCCESS : NOT_FOUND;
}

int cuLaunchKernel(int64_t function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                   unsigned threads_y, unsigned threads_z, unsigned bytes, int64_t stream, int64_t **values) {
    int64_t shape[] = {current(), blocks * blocks_y * blocks_z, threads * threads_y * threads_z, bytes, stream};
    memcpy(launch, shape, sizeof shape);
    for (int index = 0; index < arguments; index++) launch[5 + index] = *values[index];
    return function == current() ? SUCCESS : INVALID_HANDLE;
}

int cuGetProcAddress_v2(const char *name, void **address, int wanted, uint64_t flags, int *status) {
    void *own = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    *address = own ? own : (void *)succeed;
    if (status) *status = SUCCESS;
    return SUCCESS;
}
