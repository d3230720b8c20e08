# Run export.py first, in this folder.
ARCH = sm_80,sm_90a

generate: generate.c tokens.c gpt2.o
	$(CC) $(CFLAGS) $^ $$(pkg-config --cflags --libs hlo2ptx-rt) -o $@

gpt2.o: prefill.mlir decode.mlir model.safetensors
	hlo2ptx prefill.mlir decode.mlir -o gpt2 --arch $(ARCH) --shape prefill:tokens=1..128 \
	    --weights model.safetensors --external-weights --alias cache=out_cache
