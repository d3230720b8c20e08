/* The driver API's graphs and stream capture, declared as in api.h. */
#pragma once

#include "sim/api.h"

typedef struct graph *CUgraph;
typedef struct graph_node *CUgraphNode;
typedef struct executable *CUgraphExec;
typedef uint64_t CUgraphConditionalHandle;

typedef enum {
    CU_GRAPH_NODE_TYPE_KERNEL,
    CU_GRAPH_NODE_TYPE_MEMCPY,
    CU_GRAPH_NODE_TYPE_MEMSET,
    CU_GRAPH_NODE_TYPE_GRAPH = 4,
    CU_GRAPH_NODE_TYPE_EMPTY,
    CU_GRAPH_NODE_TYPE_CONDITIONAL = 13,
    NODE_TYPE_NCCL = 100, /* ours, which an application sees as a kernel */
} CUgraphNodeType;

typedef enum {
    CU_GRAPH_COND_TYPE_IF,
    CU_GRAPH_COND_TYPE_WHILE,
    CU_GRAPH_COND_TYPE_SWITCH,
} CUgraphConditionalNodeType;

typedef enum {
    CU_GRAPH_EXEC_UPDATE_SUCCESS,
    CU_GRAPH_EXEC_UPDATE_ERROR,
    CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED,
    CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED,
    CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED = 5,
    CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED = 8,
} CUgraphExecUpdateResult;

typedef enum {
    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE,
    CU_MEMORYTYPE_UNIFIED = 4,
} CUmemorytype;

typedef struct {
    CUgraphExecUpdateResult result;
    CUgraphNode node, from_node;
} CUgraphExecUpdateResultInfo;

typedef struct {
    unsigned char from_port, to_port, type, reserved[5];
} CUgraphEdgeData;

typedef struct {
    CUfunction function;
    unsigned grid[3], block[3], shared_bytes;
    void **parameters, **extra;
    void *library_kernel;
    CUcontext context;
} CUDA_KERNEL_NODE_PARAMS;

typedef struct {
    size_t x, y, z, level;
    CUmemorytype type;
    const void *host;
    CUdeviceptr device;
    void *array, *reserved;
    size_t pitch, height;
} copy_end;

typedef struct {
    copy_end from, to;
    size_t width, height, depth;
} CUDA_MEMCPY3D;

typedef struct {
    CUdeviceptr to;
    size_t pitch;
    unsigned value, unit;
    size_t width, height;
} CUDA_MEMSET_NODE_PARAMS;

typedef struct {
    CUgraphConditionalHandle handle;
    CUgraphConditionalNodeType type;
    unsigned size;
    CUgraph *bodies;
    CUcontext context;
} CUDA_CONDITIONAL_NODE_PARAMS;

typedef struct {
    CUgraphNodeType type;
    int reserved[3];
    union {
        char bytes[240];
        CUDA_KERNEL_NODE_PARAMS kernel;
        struct {
            int flags, reserved;
            CUcontext context;
            CUDA_MEMCPY3D parameters;
        } copy;
        struct {
            CUDA_MEMSET_NODE_PARAMS parameters;
            CUcontext context;
        } fill;
        CUgraph child;
        CUDA_CONDITIONAL_NODE_PARAMS conditional;
    };
} CUgraphNodeParams;

#pragma GCC visibility push(default)

CUresult cuGraphCreate(CUgraph *made, unsigned flags);
CUresult cuGraphDestroy(CUgraph g);
CUresult cuGraphClone(CUgraph *made, CUgraph original);
CUresult cuGraphAddNode_v2(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies,
                           const CUgraphEdgeData *data, size_t count,
                           CUgraphNodeParams *parameters);
CUresult cuGraphAddNode(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies, size_t count,
                        CUgraphNodeParams *parameters);
CUresult cuGraphAddKernelNode_v2(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies,
                                 size_t count, const CUDA_KERNEL_NODE_PARAMS *parameters);
CUresult cuGraphAddMemcpyNode(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies,
                              size_t count, const CUDA_MEMCPY3D *parameters, CUcontext context);
CUresult cuGraphAddMemsetNode(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS *parameters,
                              CUcontext context);
CUresult cuGraphAddEmptyNode(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies,
                             size_t count);
CUresult cuGraphAddChildGraphNode(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies,
                                  size_t count, CUgraph child);
CUresult cuGraphAddDependencies_v2(CUgraph g, const CUgraphNode *from, const CUgraphNode *to,
                                   const CUgraphEdgeData *data, size_t count);
CUresult cuGraphAddDependencies(CUgraph g, const CUgraphNode *from, const CUgraphNode *to,
                                size_t count);
CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *made, CUgraph g,
                                        CUcontext context, unsigned initial, unsigned flags);
CUresult cuGraphKernelNodeSetParams_v2(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *parameters);
CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, int id,
                                       const CUlaunchAttributeValue *value);
CUresult cuGraphGetNodes(CUgraph g, CUgraphNode *nodes, size_t *count);
CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type);
CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *child);

CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph g, unsigned long long flags);
CUresult cuGraphExecDestroy(CUgraphExec e);
CUresult cuGraphLaunch(CUgraphExec e, CUstream stream);
CUresult cuGraphUpload(CUgraphExec e, CUstream stream);
CUresult cuGraphExecUpdate_v2(CUgraphExec e, CUgraph g, CUgraphExecUpdateResultInfo *info);
CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec e, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS *parameters);
CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec e, CUgraphNode node,
                                        const CUDA_MEMCPY3D *parameters, CUcontext context);
CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec e, CUgraphNode node,
                                        const CUDA_MEMSET_NODE_PARAMS *parameters,
                                        CUcontext context);
CUresult cuGraphExecNodeSetParams(CUgraphExec e, CUgraphNode node, CUgraphNodeParams *parameters);

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode);
CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph g, const CUgraphNode *dependencies,
                                     const CUgraphEdgeData *data, size_t count, int mode);
CUresult cuStreamEndCapture(CUstream stream, CUgraph *captured);
CUresult cuStreamIsCapturing(CUstream stream, int *status);
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, int *status, uint64_t *id, CUgraph *g,
                                   const CUgraphNode **dependencies, size_t *count);
CUresult cuStreamGetCaptureInfo_v3(CUstream stream, int *status, uint64_t *id, CUgraph *g,
                                   const CUgraphNode **dependencies, const CUgraphEdgeData **data,
                                   size_t *count);
CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode *dependencies, size_t count,
                                           unsigned flags);
CUresult cuStreamUpdateCaptureDependencies_v2(CUstream stream, CUgraphNode *dependencies,
                                              const CUgraphEdgeData *data, size_t count,
                                              unsigned flags);
CUresult cuThreadExchangeStreamCaptureMode(int *mode);

#pragma GCC visibility pop
