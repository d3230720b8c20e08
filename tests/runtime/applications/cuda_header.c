/* Compiles only if our declarations of the driver API are those of cuda.h. */
#include "runtime/graph_api.h"

#define __CUDA_API_VERSION_INTERNAL /* declares each symbol under its own name */
#include <cuda.h>

#define X(name, theirs, value) _Static_assert((int)name == (int)theirs, #name " is not " #theirs);
DRIVER_CONSTANTS(X)
GRAPH_CONSTANTS(X)
#undef X

#define X(name, symbol, parameters)                                                              \
    _Static_assert(__builtin_types_compatible_p(__typeof__(&symbol), cuda_result(*) parameters), \
                   #symbol " has another type");
DRIVER_FUNCTIONS(X)
CAPTURE_FUNCTIONS(X)
#undef X

/* Some of these take our own structures. A cast warns if a parameter is of another size or kind. */
#define X(name, symbol, parameters) (cuda_result(*) parameters) symbol,
const graph_functions graphs = {GRAPH_FUNCTIONS(X) LATER_GRAPH_FUNCTIONS(X)};
#undef X
cuda_map_encoder *const encoder = (cuda_map_encoder *)cuTensorMapEncodeTiled;
cuda_im2col_encoder *const im2col_encoder = (cuda_im2col_encoder *)cuTensorMapEncodeIm2col;
_Static_assert(sizeof(cuda_tensor_map) == sizeof(CUtensorMap) &&
                   _Alignof(cuda_tensor_map) >= _Alignof(CUtensorMap),
               "cuda_tensor_map cannot hold a CUtensorMap");

#define SAME_PLACE(ours, field, theirs, their_field)                           \
    _Static_assert(sizeof(ours) == sizeof(theirs) &&                           \
                       offsetof(ours, field) == offsetof(theirs, their_field), \
                   #ours " is not laid out as " #theirs)

SAME_PLACE(cuda_kernel_node, block, CUDA_KERNEL_NODE_PARAMS_v2, blockDimX);
SAME_PLACE(cuda_kernel_node, shared_bytes, CUDA_KERNEL_NODE_PARAMS_v2, sharedMemBytes);
SAME_PLACE(cuda_kernel_node, parameters, CUDA_KERNEL_NODE_PARAMS_v2, kernelParams);
SAME_PLACE(cuda_copy_node, from.device, CUDA_MEMCPY3D, srcDevice);
SAME_PLACE(cuda_copy_node, to.memory_type, CUDA_MEMCPY3D, dstMemoryType);
SAME_PLACE(cuda_copy_node, to.device, CUDA_MEMCPY3D, dstDevice);
SAME_PLACE(cuda_copy_node, bytes, CUDA_MEMCPY3D, WidthInBytes);
SAME_PLACE(cuda_conditional_node, condition, CUgraphNodeParams, conditional.handle);
SAME_PLACE(cuda_conditional_node, body_count, CUgraphNodeParams, conditional.size);
SAME_PLACE(cuda_conditional_node, bodies, CUgraphNodeParams, conditional.phGraph_out);
SAME_PLACE(cuda_conditional_node, context, CUgraphNodeParams, conditional.ctx);
SAME_PLACE(cuda_edge, type, CUgraphEdgeData, type);
SAME_PLACE(cuda_attribute, flag, CUlaunchAttributeValue, cooperative);
