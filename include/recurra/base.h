/* Status codes, tensors and the context of a call.
 *
 * Zero is the default of every field in every struct: start from `= {0}` and set what you need.
 * The caller owns all memory but that of frozen models and streams, and no pointer is kept after a
 * call returns. Any function may be called from any thread. Nothing aborts or prints. */
#ifndef RECURRA_BASE_H
#define RECURRA_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RECURRA_API __attribute__((visibility("default")))

/* In C an enum holds any int. Fixing the type lets C++ receive, and then refuse, a stray value. */
#ifdef __cplusplus
#define RECURRA_ENUM(name) enum name : int
extern "C" {
#else
#define RECURRA_ENUM(name) enum name
#endif

/* A call that is refused has written nothing to its results. */
typedef RECURRA_ENUM(recurra_status){
    RECURRA_OK = 0,
    RECURRA_BAD_VALUE,           /* an option, a length or a pointer */
    RECURRA_BAD_SHAPE,           /* a rank, a size or a stride */
    RECURRA_BAD_TYPE,            /* an element type */
    RECURRA_BAD_DEVICE,          /* tensors on different devices */
    RECURRA_TOO_LARGE,           /* a size past a stated limit, or past 2^63 */
    RECURRA_WORKSPACE_TOO_SMALL, /* see the workspace query */
    RECURRA_UNSUPPORTED,         /* a device or instruction set that this build or machine lacks */
    RECURRA_INTERNAL_ERROR,      /* also a failure of the GPU's runtime, part way through a call */
    RECURRA_OUT_OF_MEMORY,       /* only frozen models and streams allocate */
} recurra_status;

/* The enumerator's name, such as "RECURRA_BAD_SHAPE". */
RECURRA_API const char* recurra_status_name(recurra_status status);

/* Why this thread's latest failed call failed: the argument, what it was and what was expected.
 * Valid until the thread's next failure. */
RECURRA_API const char* recurra_last_error(void);

/* "major.minor.patch" */
RECURRA_API const char* recurra_version(void);

typedef RECURRA_ENUM(recurra_dtype){
    RECURRA_ABSENT = 0, /* marks an optional tensor as not given */
    RECURRA_FLOAT32,    RECURRA_FLOAT64, RECURRA_FLOAT16, RECURRA_BFLOAT16,
    RECURRA_INT32,      RECURRA_INT64,   RECURRA_BOOL, /* one byte; any value but 0 is true */
} recurra_dtype;

typedef RECURRA_ENUM(recurra_device_type){
    RECURRA_CPU = 0,
    RECURRA_CUDA,
    RECURRA_ROCM,
} recurra_device_type;

typedef struct recurra_device {
  recurra_device_type type;
  int32_t index;
} recurra_device;

#define RECURRA_MAX_RANK 4

/* A view of the caller's memory. `data` is aligned to one element, and may be null when there are
 * no elements. A tensor that is only read may have any strides, zero and negative included. A
 * tensor that is written has stride 1 on its last axis, and overlaps neither itself nor any other
 * argument. */
typedef struct recurra_tensor {
  void* data;
  recurra_dtype dtype;
  recurra_device device;
  int32_t rank;
  int64_t shape[RECURRA_MAX_RANK];
  int64_t strides[RECURRA_MAX_RANK]; /* in elements */
} recurra_tensor;

/* Describes a dense row-major array in host memory. */
RECURRA_API recurra_tensor recurra_dense_tensor(void* data, recurra_dtype dtype, int32_t rank,
                                                const int64_t* shape);

typedef RECURRA_ENUM(recurra_cpu_weights){
    RECURRA_WEIGHTS_AUTO = 0,
    RECURRA_WEIGHTS_PACKED,   /* copied into panels first: for many steps */
    RECURRA_WEIGHTS_IN_PLACE, /* read where they are, if their type and strides allow: for few */
} recurra_cpu_weights;

/* Overrides of the CPU planner, for tests and tuning. Zero leaves a choice to the planner. */
typedef struct recurra_cpu_plan {
  const char* isa;      /* a name from recurra_cpu_isa_at() */
  int32_t batch_groups; /* teams of threads that take separate sequences */
  int32_t unit_slices;  /* threads in a team, which split the hidden units and meet every step */
  int32_t bundle_size;  /* sequences that a team steps together */
  int32_t chunk_rows;   /* (step, sequence) pairs in one product that spans time */
  recurra_cpu_weights weights;
  /* Teams that take layers by turns, each a chunk behind the last. For one direction and one group.
   */
  int32_t layer_stages;
} recurra_cpu_plan;

/* How a GPU's matrix products read their operands. Sums and states are in the compute type in every
 * case. The CPU always works as RECURRA_PRECISION_WIDE does. */
typedef RECURRA_ENUM(recurra_precision){
    RECURRA_PRECISION_NATIVE = 0, /* rounded to the tensors' type; float32 stays float32 */
    RECURRA_PRECISION_TF32,       /* the same, but float32 may be rounded to TF32 */
    RECURRA_PRECISION_WIDE,       /* in the compute type: 16-bit tensors are widened */
} recurra_precision;

typedef RECURRA_ENUM(recurra_gpu_tier){
    RECURRA_TIER_AUTO = 0,
    RECURRA_TIER_STEPS, /* a BLAS product and a cell kernel for each step: any shape */
} recurra_gpu_tier;

typedef RECURRA_ENUM(recurra_gpu_algorithm){
    RECURRA_ALGORITHM_AUTO = 0, /* dynamic on ROCm, where a new shape is slow; exact on CUDA */
    RECURRA_ALGORITHM_EXACT,    /* products have the sizes of the data */
    RECURRA_ALGORITHM_DYNAMIC,  /* their shapes number only the logarithm of T x B */
} recurra_gpu_algorithm;

/* Overrides of the GPU planner. Zero leaves a choice to the environment variables RECURRA_GPU_TIER
 * (steps), RECURRA_GPU_ALGORITHM (exact, dynamic) and RECURRA_GPU_STREAMS (1 to 4), or else to the
 * planner. */
typedef struct recurra_gpu_plan {
  recurra_gpu_tier tier;
  recurra_gpu_algorithm algorithm;
  int32_t streams;    /* the most to use; 1 keeps all work on the caller's, with the same bits */
  int32_t chunk_rows; /* (step, sequence) pairs or lattice nodes in one large product */
} recurra_gpu_plan;

/* Where and with what a call runs. A null context stands for one of zeros. */
typedef struct recurra_context {
  /* Scratch memory on the tensors' device, of any alignment and contents. One call at a time. */
  void* workspace;
  size_t workspace_bytes;
  /* The most CPU threads to use; 0 means recurra_cpu_threads(). Equal arguments and an equal
   * context give equal bits, however busy the machine is. */
  int32_t threads;
  recurra_cpu_plan cpu_plan;
  /* A cudaStream_t or hipStream_t of the tensors' device; null is the default stream. A GPU call
   * queues its work there and returns without waiting, so the tensors and the workspace must stay
   * valid until the stream has passed it. A graph can capture any call but a process's first. */
  void* stream;
  recurra_precision precision;
  recurra_gpu_plan gpu_plan;
} recurra_context;

/* The instruction sets that this build has and this CPU runs, best first; null past the last. */
RECURRA_API const char* recurra_cpu_isa_at(int32_t index);

/* The instruction set in use: the best, unless the environment variable RECURRA_ISA names one. */
RECURRA_API recurra_status recurra_cpu_isa(const char** name);

/* The default thread count: OpenMP's for the calling thread, which PyTorch also sets. */
RECURRA_API int32_t recurra_cpu_threads(void);

/* Measures, in about 0.1 s, the float32 multiply-add rate of the context's threads and
 * instruction set: the ceiling for any kernel here. */
RECURRA_API recurra_status recurra_cpu_peak_gflops(const recurra_context* context, double* gflops);

/* Loads the backend of a GPU, as its first call would, and describes the device in one line, valid
 * until this thread next calls this function. The refusal says what is missing. */
RECURRA_API recurra_status recurra_gpu_describe(recurra_device device, const char** text);

#ifdef __cplusplus
}
#endif
#endif
