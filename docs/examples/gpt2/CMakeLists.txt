# Run export.py first, in this folder.
cmake_minimum_required(VERSION 3.16)
project(gpt2 C)
find_package(hlo2ptx REQUIRED)

add_executable(generate generate.c tokens.c)
hlo2ptx_add_module(generate gpt2 MODULES prefill.mlir decode.mlir
  WEIGHTS model.safetensors EXTERNAL_WEIGHTS OPTIONS --shape prefill:tokens=1..128 --alias cache=out_cache)
