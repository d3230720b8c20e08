/* One process for each GPU, on one machine or several. MPI starts them and spreads an id. */
#include "rank.h"

#include <cuda.h>
#include <mpi.h>
#include <stdio.h>

/* The other ranks would wait for this one, so a failure ends them all. */
static void require(int condition, const char *action)
{
    if (!condition) {
        fprintf(stderr, "cannot %s\n", action);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(int argc, char **argv)
{
    int rank, rank_count, device;
    MPI_Comm machine;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &device);

    /* This is cudaSetDevice(device), in calls that the simulator has too. */
    CUdevice handle;
    CUcontext context;
    require(!cuInit(0) && !cuDeviceGet(&handle, device) &&
                !cuDevicePrimaryCtxRetain(&context, handle) && !cuCtxSetCurrent(context),
            "find a GPU for each rank of this machine");

    ncclUniqueId id;
    ncclComm_t communicator;
    require(rank != 0 || ncclGetUniqueId(&id) == ncclSuccess, "start NCCL");
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    require(ncclCommInitRank(&communicator, rank_count, id, rank) == ncclSuccess,
            "join the others");

    require(run_rank(communicator, device) == 0, "run the model");
    ncclCommDestroy(communicator);
    MPI_Finalize();
    return 0;
}
