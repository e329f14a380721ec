"""The ops that Paddle 3 still has, with their old names for slots and attributes."""

from pirx.interop.pdmodel.rules.common import renamed

# Elementwise

renamed("abs ceil floor sign square exp expm1 log log2 log10 log1p sqrt rsqrt reciprocal erf logical_not")
renamed("sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh bitwise_not assign share_data")
renamed("relu sigmoid silu logsigmoid softsign tanh_shrink elu celu selu stanh softplus thresholded_relu logit")
renamed(
    "isnan_v2:isnan isinf_v2:isinf isfinite_v2:isfinite hard_sigmoid:hardsigmoid hard_shrink:hardshrink brelu:hardtanh"
)
renamed("trunc increment", renames="value=step")
renamed("gelu", approximate=False)
renamed("leaky_relu", renames="negative_slope=alpha")
renamed("softshrink", renames="threshold=lambda_")
renamed("mish", renames="lambda_=threshold")
renamed("cast", renames="dtype=out_dtype")
renamed("scale", "X ScaleTensor|@scale", bias=0.0, bias_after_scale=True)
renamed("clip", "X Min|@min Max|@max")
renamed("prelu", "X Alpha", data_format="NCHW")
renamed("logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor equal_all", "X Y")
renamed("nextafter", "x y", "out")
renamed("atan2", "X1 X2")
renamed("where", "Condition X Y")
renamed("lerp", "X Y Weight")
renamed("sum:add_n", "X*")

# Making and rearranging tensors

renamed("fill_any_like:full_like", "X @value", dtype=-1)
renamed("range:arange", "Start End Step", dtype=-1)
renamed("linspace", "Start Stop Num", dtype=-1)
renamed("logspace", "Start Stop Num Base")
renamed("empty", "ShapeTensor|ShapeTensorList*|@shape")
renamed("tril_indices triu_indices", "", "out")
renamed("multiplex", "X* Ids")
renamed("eye", "@num_rows @num_columns")
renamed("one_hot_v2:one_hot", "X depth_tensor|@depth")
renamed("shape size:numel", "Input")
renamed("is_empty flip maxout")
renamed("reshape2:reshape reshape", "X ShapeTensor*|Shape|@shape")
renamed("transpose2:transpose transpose", renames="perm=axis")
renamed("squeeze2:squeeze squeeze", "X @axes")
renamed("unsqueeze2:unsqueeze unsqueeze", "X AxesTensorList*|AxesTensor|@axes")
renamed("flatten_contiguous_range:flatten unbind")
renamed("concat", "X* AxisTensor|@axis")
renamed("stack", "X*", "Y")
renamed("meshgrid broadcast_tensors", "X*")
renamed("unstack", results="Y")
renamed("roll", "X ShiftsTensor|@shifts")
renamed("tile", "X RepeatTimes|repeat_times_tensor*|@repeat_times")
renamed("expand:tile", "X ExpandTimes|expand_times_tensor*|@expand_times")
renamed("expand_v2:expand", "X Shape|expand_shapes_tensor*|@shape")
renamed("expand_as_v2:expand_as", "X Y")
renamed("diag_v2:diag")
renamed("diagonal trace diag_embed", "Input")
renamed("pad", "X @pad_value")
renamed("pad3d", "X Paddings|@paddings", renames="pad_value=value")
renamed("pixel_shuffle pixel_unshuffle channel_shuffle temporal_shift", data_format="NCHW")
renamed("shuffle_channel:channel_shuffle", renames="groups=group", data_format="NCHW")
renamed("crop_tensor:crop", "X Shape|ShapeTensor*|@shape Offsets|OffsetsTensor*|@offsets")
renamed("sequence_mask", "X MaxLenTensor|@maxlen", "Y")

# Indexing

renamed("gather_nd index_sample", "X Index")
renamed("index_select", "X Index", renames="axis=dim")
renamed("take_along_axis", "Input Index", "Result", "axis=Axis")
renamed("put_along_axis", "Input Index Value", "Result", "axis=Axis reduce=Reduce include_self=Include_self")
renamed("masked_select", "X Mask", "Y")
renamed("where_index:nonzero", "Condition")
renamed("scatter", "X Ids Updates", overwrite=True)
renamed("scatter_nd_add", "X Index Updates")
renamed("index_add", "X Index AddValue")
renamed("index_put", "x indices* value", "out")
renamed("lookup_table_v2:embedding", "Ids W", padding_idx=-1)
renamed("read_from_array:array_read", "X I")
renamed("write_to_array:array_write_", "Array X I")
renamed("lod_array_length:array_length")
renamed("tensor_array_to_tensor:array_to_tensor", use_stack=False)

# Reductions and products

renamed("mean:mean_all")
renamed("logsumexp cumprod")
renamed("kthvalue", results="Out Indices")
renamed("cummax cummin", "x", "out indices")
renamed("logcumsumexp")
renamed("determinant:det", "Input")
renamed("cumsum", "X @axis", flatten=False, exclusive=False, reverse=False)
renamed("arg_max:argmax arg_min:argmin", "X @axis", keepdims=False, flatten=False, dtype=-1)
renamed("top_k_v2:topk top_k:topk", "X K|@k", "Out Indices", axis=-1, largest=True)
renamed("argsort", results="Out Indices", descending=False)
renamed("p_norm", asvector=False)
renamed("frobenius_norm", "X @dim")
renamed("norm", results="Out Norm")
renamed("searchsorted", "SortedSequence Values")
renamed("matmul_v2:matmul", "X Y", renames="transpose_x=trans_x transpose_y=trans_y")
renamed("bmm dot kron dist solve", "X Y")
renamed("cross", "X Y", renames="axis=dim")
renamed("mv", "X Vec")
renamed("addmm", "Input X Y", renames="alpha=Alpha beta=Beta")
renamed("einsum", "Operands*")
renamed("cholesky matrix_power")
renamed("multi_dot", "X*")
renamed("bincount", "X Weights @minlength")
renamed("unique_consecutive", results="Out Index Counts")
renamed("inverse", "Input", "Output")

# Layers

_CONV = {"padding_algorithm": "EXPLICIT", "data_format": "NCHW"}
_STATISTICS = {"use_global_stats": False, "trainable_statistics": False, "data_format": "NCHW"}
renamed("conv2d depthwise_conv2d conv3d", "Input Filter", "Output", **_CONV)
renamed(
    "conv2d_transpose depthwise_conv2d_transpose conv3d_transpose",
    "Input Filter @output_size",
    "Output",
    output_padding=(),
    **_CONV,
)
renamed("pool2d pool3d", "X @ksize", ceil_mode=False, exclusive=True, adaptive=False, **_CONV)
renamed("max_pool2d_with_index max_pool3d_with_index", "X", "Out Mask", "kernel_size=ksize", adaptive=False)
renamed("lp_pool2d", "x", "out", adaptive=False, **_CONV)
renamed("unfold fold", results="Y")
renamed("softmax log_softmax", axis=-1)
renamed(
    "batch_norm sync_batch_norm:batch_norm", "X Mean Variance Scale Bias", "Y", "data_format=data_layout", **_STATISTICS
)
renamed("layer_norm instance_norm", "X Scale Bias", "Y")
renamed("group_norm", "X Scale Bias", "Y", "data_format=data_layout", data_format="NCHW")
renamed("rnn", "Input PreState* WeightList* SequenceLength", "Out DropoutState State")
renamed("grid_sampler:grid_sample", "X Grid", "Output", mode="bilinear", padding_mode="zeros", align_corners=True)
renamed("affine_grid", "Theta OutputShape|@output_shape", "Output", align_corners=True)
renamed("bilinear_tensor_product:bilinear", "X Y Weight Bias")
renamed("softmax_with_cross_entropy:cross_entropy_with_softmax", "Logits Label", "Softmax Loss", use_softmax=True)
renamed("label_smooth", "X PriorDist")
renamed("unpool", "X Indices @output_size", renames="padding=paddings")

# Detection, decoding and signals

renamed("nms", "Boxes", "KeepBoxesIdxs", "threshold=iou_threshold")
renamed(
    "multiclass_nms3 multiclass_nms2:multiclass_nms3",
    "BBoxes Scores RoisNum",
    "Out Index NmsRoisNum",
    normalized=True,
    nms_eta=1.0,
)
renamed("matrix_nms", "BBoxes Scores", "Out Index RoisNum")
renamed(
    "generate_proposals_v2:generate_proposals",
    "Scores BboxDeltas ImShape Anchors Variances",
    "RpnRois RpnRoiProbs RpnRoisNum",
    "pre_nms_top_n=pre_nms_topN post_nms_top_n=post_nms_topN",
    pixel_offset=True,
)
renamed("distribute_fpn_proposals", "FpnRois RoisNum", "MultiFpnRois MultiLevelRoIsNum RestoreIndex", pixel_offset=True)
renamed("yolo_box", "X ImgSize", "Boxes Scores", clip_bbox=True, scale_x_y=1.0, iou_aware=False, iou_aware_factor=0.5)
renamed("box_coder", "PriorBox PriorBoxVar TargetBox", "OutputBox", axis=0, variance=())
renamed("prior_box", "Input Image", "Boxes Variances", max_sizes=(), min_max_aspect_ratios_order=False)
renamed("roi_align roi_pool", "X ROIs RoisNum", aligned=False)
renamed("deformable_conv deformable_conv_v1:deformable_conv", "Input Offset Filter Mask", "Output")
renamed("viterbi_decode", "Input Transition Length", "Scores Path")
renamed("gather_tree", "Ids Parents")
renamed("fft_r2c fft_c2c fft_c2r frame overlap_add real imag conj angle as_real as_complex")
renamed("complex", "X Y")

# Random numbers

_SHAPE = "ShapeTensor|ShapeTensorList*|@shape"
renamed("uniform_random:uniform", f"{_SHAPE} @min @max")
renamed("gaussian_random:gaussian randint", _SHAPE)
renamed("bernoulli")
renamed("randperm", "")
renamed("multinomial", "X @num_samples")
