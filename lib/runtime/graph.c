#include "runtime/graph.h"

#include "runtime/graph_nodes.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* Conditional nodes were there in 12.3, but could not yet hold all that ours do. */
enum { LEAST_GRAPH_DRIVER = 12000, LEAST_CONDITIONAL_DRIVER = 12040 };

typedef struct {
    cuda_graph graph;
    cuda_executable executable; /* NULL until it is first needed */
    node_records records;
    int64_t updated_in; /* a run's number */
    bool is_refused;
} built_graph;

struct entry_graphs {
    graph_kit kit;
    cuda_module deciders;
    bool is_enabled;

    built_graph whole;
    built_graph *stretches;       /* by their first command */
    node_record *stretch_records; /* likewise */

    int64_t run_count, last_move;
    void **arrays;     /* of the last run */
    int64_t *moved_in; /* for each: the last run that had it elsewhere than the one before */
    int64_t *bytes, *resized_in; /* likewise for their sizes, which only copies depend on */
};

/* Loading */

#define FIND_FUNCTION(name, symbol, parameters)                            \
    found->name = (cuda_result(*) parameters)dlsym(gpu->library, #symbol); \
    has_all = has_all && found->name;

static bool is_as_new_as(const gpu_device *gpu, int least)
{
    int version;
    return gpu->driver.version(&version) == 0 && version >= least;
}

static bool find_graph_functions(const gpu_device *gpu, graph_functions *found)
{
    bool has_all = is_as_new_as(gpu, LEAST_GRAPH_DRIVER) && gpu->driver.capture_state;
    GRAPH_FUNCTIONS(FIND_FUNCTION)
    return has_all;
}

static bool find_later_functions(const gpu_device *gpu, graph_functions *found)
{
    bool has_all = is_as_new_as(gpu, LEAST_CONDITIONAL_DRIVER);
    LATER_GRAPH_FUNCTIONS(FIND_FUNCTION)
    return has_all;
}

static hlo2ptx_status read_switch(const hlo2ptx_options *options, bool *is_on)
{
    const char *setting = secure_getenv("HLO2PTX_GRAPHS");
    *is_on = !options->no_graphs && !(setting && strcmp(setting, "off") == 0);
    if (setting && *setting && strcmp(setting, "off") != 0 && strcmp(setting, "on") != 0)
        return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT,
                            "HLO2PTX_GRAPHS is '%s', and must be 'on' or 'off'", setting);
    return HLO2PTX_OK;
}

static hlo2ptx_status load_deciders(const hlo2ptx_runner *runner, entry_graphs *self)
{
    const gpu_device *gpu = runner->gpu;
    cuda_module module;
    PROPAGATE(GPU_CALL(gpu, "load the kernels of conditional nodes", load_module, &module,
                       hlo2ptx_deciders_ptx, 0, NULL, NULL));
    self->deciders = module;
    for (int i = 0; i < DECIDER_COUNT; i++)
        PROPAGATE(GPU_CALL(gpu, "find a kernel", find_function, &self->kit.deciders[i], module,
                           hlo2ptx_decider_names[i]));
    return HLO2PTX_OK;
}

#define HOST_DRIVEN "will be driven from the host"

static void warn_of_fallback(const hlo2ptx_runner *runner, const char *instead)
{
    hlo2ptx_log(&runner->gpu->options, HLO2PTX_LOG_WARNING, "%s; %s %s", hlo2ptx_last_error(),
                runner->entry->name, instead);
}

static void warn_of_driver(const hlo2ptx_runner *runner, const char *lacking, int least,
                           const char *instead)
{
    hlo2ptx_log(&runner->gpu->options, HLO2PTX_LOG_WARNING,
                "%s need a driver for CUDA %d.%d; %s %s", lacking, least / 1000, least % 1000 / 10,
                runner->entry->name, instead);
}

static bool has_host_commands(const hlo2ptx_variant *variant)
{
    for (int64_t i = 0; i < variant->command_count; i++)
        if (needs_host(&variant->commands[i]))
            return true;
    return false;
}

static hlo2ptx_status prepare_whole(const hlo2ptx_runner *runner, entry_graphs *self,
                                    bool has_later_functions)
{
    const hlo2ptx_variant *variant = runner->variant;
    bool has_conditions = false;
    const int64_t nodes = hlo2ptx_count_nodes(variant->steps, variant->step_count, &has_conditions);
    self->whole.is_refused = true;
    if (nodes < 2 || has_host_commands(variant))
        return HLO2PTX_OK;
    if (nodes == MOST_NODES) {
        hlo2ptx_log(&runner->gpu->options, HLO2PTX_LOG_WARNING,
                    "one graph would have %d nodes or more; %s " HOST_DRIVEN, MOST_NODES,
                    runner->entry->name);
        return HLO2PTX_OK;
    }
    if (has_conditions && !has_later_functions) {
        warn_of_driver(runner, "loops and branches in a graph", LEAST_CONDITIONAL_DRIVER,
                       HOST_DRIVEN);
        return HLO2PTX_OK;
    }
    if (has_conditions) {
        if (load_deciders(runner, self) != HLO2PTX_OK) {
            warn_of_fallback(runner, HOST_DRIVEN);
            return HLO2PTX_OK;
        }
        PROPAGATE(hlo2ptx_gpu_allocate(runner->gpu, (void **)&self->kit.trips_left,
                                       (size_t)variant->step_count * sizeof(int64_t)));
    }
    self->whole = (built_graph){.records.items = calloc((size_t)nodes, sizeof(node_record))};
    return self->whole.records.items ? HLO2PTX_OK : hlo2ptx_fail_for_memory();
}

hlo2ptx_status hlo2ptx_graphs_open(hlo2ptx_runner *runner)
{
    const gpu_device *gpu = runner->gpu;
    entry_graphs *self = runner->graphs = calloc(1, sizeof *self);
    if (!self)
        return hlo2ptx_fail_for_memory();
    PROPAGATE(read_switch(&gpu->options, &self->is_enabled));
    if (self->is_enabled && !find_graph_functions(gpu, &self->kit.driver)) {
        self->is_enabled = false;
        if (runner->variant->command_count > 1)
            warn_of_driver(runner, "graphs", LEAST_GRAPH_DRIVER, "will launch its kernels singly");
    }
    if (!self->is_enabled)
        return HLO2PTX_OK;

    const size_t commands = (size_t)runner->variant->command_count + 1;
    const size_t arrays = (size_t)array_count(runner->entry) + 1;
    self->stretches = calloc(commands, sizeof *self->stretches);
    self->stretch_records = calloc(commands, sizeof *self->stretch_records);
    self->arrays = calloc(arrays, sizeof *self->arrays);
    self->moved_in = calloc(arrays, sizeof *self->moved_in);
    self->bytes = calloc(arrays, sizeof *self->bytes);
    self->resized_in = calloc(arrays, sizeof *self->resized_in);
    if (!self->stretches || !self->stretch_records || !self->arrays || !self->moved_in ||
        !self->bytes || !self->resized_in)
        return hlo2ptx_fail_for_memory();
    self->kit.has_early_edges = find_later_functions(gpu, &self->kit.driver);
    return prepare_whole(runner, self, self->kit.has_early_edges);
}

/* The driver keeps a graph that is still running until it is done. */
static void discard(const entry_graphs *self, built_graph *built)
{
    if (built->executable)
        self->kit.driver.destroy_executable(built->executable);
    if (built->graph)
        self->kit.driver.destroy(built->graph);
    built->executable = NULL;
    built->graph = NULL;
    built->records.count = 0;
}

void hlo2ptx_graphs_close(hlo2ptx_runner *runner)
{
    entry_graphs *self = runner->graphs;
    if (!self)
        return;
    discard(self, &self->whole);
    for (int64_t i = 0; self->stretches && i < runner->variant->command_count; i++)
        discard(self, &self->stretches[i]);
    hlo2ptx_gpu_unload(runner->gpu, self->deciders);
    hlo2ptx_gpu_free(runner->gpu, self->kit.trips_left);
    free(self->whole.records.items);
    free(self->stretches);
    free(self->stretch_records);
    free(self->arrays);
    free(self->moved_in);
    free(self->bytes);
    free(self->resized_in);
    free(self);
}

/* Running */

static hlo2ptx_status build(hlo2ptx_runner *runner, built_graph *built, const hlo2ptx_step *steps,
                            int64_t count)
{
    const graph_kit *kit = &runner->graphs->kit;
    cuda_graph graph;
    cuda_executable executable;
    PROPAGATE(hlo2ptx_gpu_check(runner->gpu, kit->driver.create(&graph, 0), "create a graph"));
    built->graph = graph;
    PROPAGATE(hlo2ptx_add_nodes(runner, kit, steps, count, graph, &(graph_ends){.count = 0},
                                &built->records));
    PROPAGATE(hlo2ptx_gpu_check(runner->gpu, kit->driver.instantiate(&executable, graph, 0),
                                "instantiate a graph"));
    built->executable = executable;
    return HLO2PTX_OK;
}

static bool has_moved(const hlo2ptx_runner *runner, const node_record *record, int64_t since)
{
    const hlo2ptx_command *command = record->command;
    const int64_t first = command ? command->first_buffer : record->step->first;
    const int64_t count = command ? command->buffer_count : record->step->kind != HLO2PTX_REPEAT;
    for (int64_t i = first; i < first + count; i++) {
        const int64_t base = runner->variant->buffers[i].base;
        if (base >= 0 &&
            (runner->graphs->moved_in[base] > since || (command && command->kind == HLO2PTX_COPY &&
                                                        runner->graphs->resized_in[base] > since)))
            return true;
    }
    return false;
}

static bool update(hlo2ptx_runner *runner, const built_graph *built)
{
    const entry_graphs *self = runner->graphs;
    for (int64_t i = 0; i < built->records.count && self->last_move > built->updated_in; i++) {
        const node_record *record = &built->records.items[i];
        if (has_moved(runner, record, built->updated_in) &&
            !hlo2ptx_update_node(runner, &self->kit, built->executable, record))
            return false;
    }
    return true;
}

static bool launch(hlo2ptx_runner *runner, built_graph *built, const hlo2ptx_step *steps,
                   int64_t count)
{
    entry_graphs *self = runner->graphs;
    if (built->executable && !update(runner, built))
        discard(self, built);
    if (!built->executable && build(runner, built, steps, count) != HLO2PTX_OK) {
        warn_of_fallback(runner, "goes on without it");
        discard(self, built);
        built->is_refused = true;
        self->kit.has_early_edges = false;
        return false;
    }
    built->updated_in = self->run_count;
    runner->status = hlo2ptx_gpu_check(
        runner->gpu, self->kit.driver.launch(built->executable, runner->stream), "launch a graph");
    return true;
}

/* The nodes go straight into the caller's graph, where the capture has got to. False if the driver
 * cannot say where that is, in the form that we ask. */
static bool join_capture(hlo2ptx_runner *runner)
{
    const graph_kit *kit = &runner->graphs->kit;
    unsigned state;
    cuda_graph graph;
    const cuda_node *last;
    graph_ends ends;
    if (runner->gpu->driver.capture_state(runner->stream, &state, NULL, &graph, &last,
                                          &ends.count) != 0 ||
        state != DRIVER_IS_CAPTURING || ends.count > WINDOW)
        return false;
    for (size_t i = 0; i < ends.count; i++)
        ends.nodes[i] = last[i];
    runner->status =
        hlo2ptx_add_nodes(runner, kit, runner->variant->steps, runner->variant->step_count, graph,
                          &ends, &(node_records){0});
    if (runner->status == HLO2PTX_OK)
        runner->status =
            hlo2ptx_gpu_check(runner->gpu,
                              kit->driver.resume_capture(runner->stream, ends.nodes, ends.count,
                                                         DRIVER_SET_DEPENDENCIES),
                              "add to a capture");
    return true;
}

static void note_arrays(entry_graphs *self, const hlo2ptx_runner *runner)
{
    self->run_count++;
    for (int64_t i = 0; i < array_count(runner->entry); i++) {
        if (self->arrays[i] != runner->arrays[i])
            self->last_move = self->moved_in[i] = self->run_count;
        if (self->bytes[i] != runner->bytes[i])
            self->last_move = self->resized_in[i] = self->run_count;
        self->arrays[i] = runner->arrays[i];
        self->bytes[i] = runner->bytes[i];
    }
}

bool hlo2ptx_graphs_submit_run(hlo2ptx_runner *runner)
{
    entry_graphs *self = runner->graphs;
    if (!self->is_enabled || runner->intercept)
        return false;
    note_arrays(self, runner);
    if (self->whole.is_refused)
        return false;
    return runner->is_captured
               ? join_capture(runner)
               : launch(runner, &self->whole, runner->variant->steps, runner->variant->step_count);
}

bool hlo2ptx_graphs_submit_stretch(hlo2ptx_runner *runner, int64_t first_command, int64_t count)
{
    entry_graphs *self = runner->graphs;
    if (!self->is_enabled || runner->intercept || runner->is_captured || count < 2)
        return false;
    built_graph *built = &self->stretches[first_command];
    built->records.items = &self->stretch_records[first_command];
    return !built->is_refused &&
           launch(runner, built, &(hlo2ptx_step){HLO2PTX_COMMANDS, first_command, count}, 1);
}
