#include "compiler/dump.h"

bool dump_stage(dumper *self, const char *stage, const char *suffix, const char *contents,
                diagnostic *error)
{
    if (!self->listener->dump)
        return true;
    const char *name =
        arena_format(self->memory, "%s.%03d.%s.%s", self->label, self->count++, stage, suffix);
    return self->listener->dump(self->listener->context, name, contents, error);
}

static bool dump_pass(void *context, const char *name, const char *contents, diagnostic *error)
{
    return dump_stage(context, name, "hlo", contents, error);
}

static void report_times(void *context, const char *lines)
{
    const observer *listener = ((const dumper *)context)->listener;
    listener->times(listener->context, lines);
}

pipeline_options with_dumps(pipeline_options options, dumper *self)
{
    options.dump = self->listener->dump ? dump_pass : NULL;
    options.times = self->listener->times ? report_times : NULL;
    options.dump_context = self;
    return options;
}
