libcompiler_a_SOURCES += \
	lib/hlo/attributes.c lib/hlo/attributes.h \
	lib/hlo/builder.c lib/hlo/builder.h \
	lib/hlo/collective.c lib/hlo/collective.h \
	lib/hlo/domain.c lib/hlo/domain.h \
	lib/hlo/domain_metadata.c lib/hlo/domain_metadata.h \
	lib/hlo/graphviz.c lib/hlo/graphviz.h \
	lib/hlo/infer.c lib/hlo/infer.h \
	lib/hlo/infer_collective.c \
	lib/hlo/infer_contraction.c \
	lib/hlo/infer_control.c \
	lib/hlo/infer_elementwise.c \
	lib/hlo/infer_indexing.c \
	lib/hlo/infer_movement.c \
	lib/hlo/infer_reduction.c \
	lib/hlo/infer_rules.h \
	lib/hlo/library_call.c lib/hlo/library_call.h \
	lib/hlo/lines.c lib/hlo/lines.h \
	lib/hlo/literal.c lib/hlo/literal.h \
	lib/hlo/module.c lib/hlo/module.h \
	lib/hlo/notation.c lib/hlo/notation.h \
	lib/hlo/number.c lib/hlo/number.h \
	lib/hlo/opcode.c lib/hlo/opcode.h \
	lib/hlo/pass.h \
	lib/hlo/print_values.c lib/hlo/print_values.h \
	lib/hlo/printer.c lib/hlo/printer.h \
	lib/hlo/query.c lib/hlo/query.h \
	lib/hlo/range.c lib/hlo/range.h \
	lib/hlo/shape.c lib/hlo/shape.h \
	lib/hlo/shape_tree.c lib/hlo/shape_tree.h \
	lib/hlo/sharding.c lib/hlo/sharding.h \
	lib/hlo/syntax.c lib/hlo/syntax.h \
	lib/hlo/tuple.c lib/hlo/tuple.h \
	lib/hlo/type.c lib/hlo/type.h \
	lib/hlo/verifier.c lib/hlo/verifier.h \
	lib/hlo/visitor.c lib/hlo/visitor.h
