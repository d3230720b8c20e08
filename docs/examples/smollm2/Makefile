# Run export.py first, in this folder.
ARCH = sm_80,sm_90a

generate: generate.c smollm2.o
	$(CC) $(CFLAGS) $^ $$(pkg-config --cflags --libs hlo2ptx-rt) -o $@

# The head is tied to the embeddings, so the checkpoint has no tensor of its own for it.
smollm2.o: prefill.mlir decode.mlir
	hlo2ptx $^ -o smollm2 --arch $(ARCH) --alias cache=out_cache --weight-parameters 'weights*' \
	    --rename lm_head=embed_tokens --rename '*=model.*.weight'
