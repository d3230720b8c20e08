// What JAX seldom writes, to hold its bytecode to its text.
module @rare attributes {mhlo.num_partitions = 4 : i32} {
  sdy.mesh @mesh = <["x"=4], device_ids=[3, 2, 1, 0]>
  func.func @main(
      %x: tensor<8x4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x":(1)2, ?}p1, {}]>} loc("é\22"),
      %q: tensor<2x!quant.uniform<u8<1:255>:f32, 0.1:128>>,
      %r: tensor<2x!quant.uniform<i8:f32:0, {0.5:-3, 0.25}>>,
      %t: !stablehlo.token)
      -> (tensor<8x4xf32>, tensor<2xf32>, tensor<2xf32>, tensor<4x4xf32>, tensor<9xi1>,
          tuple<tensor<3xi4>, tensor<2xcomplex<f64>>, tensor<9xi1>>) {
    %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}, {}]>]
        out_shardings=[<@mesh, [{"x"}, {}]>] manual_axes={"x"} (%part: tensor<2x4xf32>) {
      %sum = "stablehlo.all_reduce"(%part) ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = stablehlo.add %b, %a : tensor<f32>
        stablehlo.return %c : tensor<f32>
      }) {replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>, use_global_device_ids,
          channel_handle = #stablehlo.channel_handle<handle = 7, type = 0>}
          : (tensor<2x4xf32>) -> tensor<2x4xf32>
      %all = "stablehlo.all_gather"(%sum) {all_gather_dim = 0 : i64,
          replica_groups = dense<[[0]]> : tensor<1x1xi64>} : (tensor<2x4xf32>) -> tensor<2x4xf32>
      sdy.return %all : tensor<2x4xf32>
    } : (tensor<8x4xf32>) -> tensor<8x4xf32>
    %1 = stablehlo.uniform_dequantize %q
        : (tensor<2x!quant.uniform<u8<1:255>:f32, 0.1:128>>) -> tensor<2xf32>
    %2 = stablehlo.uniform_dequantize %r
        : (tensor<2x!quant.uniform<i8:f32:0, {0.5:-3, 0.25}>>) -> tensor<2xf32>
    %3 = stablehlo.custom_call @"mine"(%1) {api_version = 4 : i32,
        backend_config = {axes = [1, -2], flag = true, name = "a\0Ab", scale = 2.500000e-01 : f32, size = -3 : i8, table = dense<[[1, 2], [3, 4]]> : tensor<2x2xui16>},
        output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [],
          operand_index = 0, operand_tuple_indices = []>]} : (tensor<2xf32>) -> tensor<2xf32>
    %4 = stablehlo.exponential %2 {result_accuracy = #stablehlo.result_accuracy<atol = 1.0e-5,
        ulps = 2, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<2xf32>
    %5 = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0],
        algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32,
          lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 3,
          allow_imprecise_accumulation = false>
        : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<4x4xf32>
    %6 = stablehlo.constant dense<true> : tensor<9xi1>
    %7 = stablehlo.constant dense<[-8, 7, -1]> : tensor<3xi4>
    %8 = stablehlo.constant dense<[(1.0, -2.0), (0.1, 0x7FF0000000000000)]> : tensor<2xcomplex<f64>>
    %9 = stablehlo.constant dense<[true, false, false, true, true, false, true, false, true]> : tensor<9xi1>
    %10 = stablehlo.tuple %7, %8, %9 : tuple<tensor<3xi4>, tensor<2xcomplex<f64>>, tensor<9xi1>>
    return %0, %3, %4, %5, %6, %10 : tensor<8x4xf32>, tensor<2xf32>, tensor<2xf32>, tensor<4x4xf32>,
        tensor<9xi1>, tuple<tensor<3xi4>, tensor<2xcomplex<f64>>, tensor<9xi1>>
  }
}
