"""The attributes of each operator that eml honours, or that cannot change a prediction."""

from typing import Any

import onnx

from eml.readers.onnx.nodes import Attributes, domain_of
from eml.readers.refusals import require_known

_NEWEST_OPSETS = {"": 29, "ai.onnx.ml": 5}  # the newest that this list was checked against
_HARMLESS = ("consumed_inputs",)  # a hint about memory, in the oldest opsets
_WINDOW = "auto_pad dilations kernel_shape pads strides"
_RECURRENT = "activations clip direction hidden_size layout"
_NODES = (
    "nodes_falsenodeids nodes_featureids nodes_hitrates "
    "nodes_missing_value_tracks_true nodes_modes nodes_truenodeids post_transform"
)
_LISTED_NODES = f"{_NODES} base_values nodes_nodeids nodes_treeids nodes_values"
_BY_GROUP = {
    "Add Sub Mul Div": "axis broadcast",
    "Greater Less Pow": "broadcast",
    "Concat Flatten Gather GatherElements Softmax LogSoftmax": "axis",
    "Squeeze Unsqueeze": "axes",
    "ReduceSum ReduceMean ReduceMax ReduceMin": "axes keepdims noop_with_empty_axes",
    "Celu Elu LeakyRelu Swish": "alpha",
    "ArgMax": "axis keepdims select_last_index",
    "AveragePool": f"{_WINDOW} ceil_mode count_include_pad",
    "BatchNormalization": "epsilon is_test momentum spatial training_mode",
    "Cast CastLike": "round_mode saturate to",
    "Clip": "max min",
    "Constant": "value value_float value_floats value_int value_ints value_string value_strings",
    "Conv": f"{_WINDOW} group",
    "ConvTranspose": f"{_WINDOW} group output_padding",
    "Gelu": "approximate",
    "GroupNormalization": "epsilon num_groups stash_type",
    "InstanceNormalization": "epsilon",
    "LayerNormalization RMSNormalization": "axis epsilon stash_type",
    "RNN": _RECURRENT,
    "GRU": f"{_RECURRENT} linear_before_reset",
    "LSTM": f"{_RECURRENT} input_forget",
    "ScatterElements": "axis reduction",
    "Dropout": "is_test ratio seed",
    "Einsum": "equation",
    "Gemm": "alpha beta broadcast transA transB",
    "HardSigmoid": "alpha beta",
    "If": "else_branch then_branch",
    "MaxPool": f"{_WINDOW} ceil_mode storage_order",
    "Pad": "mode pads value",
    "Reshape": "allowzero shape",
    "Selu": "alpha gamma",
    "Shape": "end start",
    "Slice": "axes ends starts",
    "Split": "axis num_outputs split",
    "Transpose": "perm",
    "Imputer": "imputed_value_floats replaced_value_float replaced_value_int64",
    "LabelEncoder": "default_float default_int64 default_string keys_floats keys_int64s "
    "keys_strings values_floats values_int64s",
    "LinearClassifier": "classlabels_ints classlabels_strings coefficients intercepts "
    "multi_class post_transform",
    "LinearRegressor": "coefficients intercepts post_transform targets",
    "Normalizer": "norm",
    "OneHotEncoder": "cats_int64s cats_strings zeros",
    "SVMRegressor": "coefficients kernel_params kernel_type n_supports one_class post_transform "
    "rho support_vectors",
    "Scaler": "offset scale",
    "TreeEnsemble": f"{_NODES} aggregate_function leaf_targetids leaf_weights membership_values "
    "n_targets nodes_falseleafs nodes_splits nodes_trueleafs tree_roots",
    "TreeEnsembleClassifier": f"{_LISTED_NODES} class_ids class_nodeids class_treeids "
    "class_weights classlabels_int64s classlabels_strings",
    "TreeEnsembleRegressor": f"{_LISTED_NODES} aggregate_function n_targets target_ids "
    "target_nodeids target_treeids target_weights",
}
_ATTRIBUTES = {kind: names.split() for kinds, names in _BY_GROUP.items() for kind in kinds.split()}
_CHOICES = {
    "auto_pad": ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    "approximate": ("none", "tanh"),
    "direction": ("forward", "reverse", "bidirectional"),
    "input_forget": (0,),
    "mode": ("constant", "reflect", "edge", "wrap"),
    "one_class": (0,),
    "spatial": (1,),
}


def check_known(node: Any, attributes: Attributes, opsets: dict[str, int]) -> None:
    """Refuse an operator of another domain or a later definition, or with an unlisted setting."""
    domain = domain_of(node.domain)
    require_known("domain", [domain], _NEWEST_OPSETS)
    if (opset := opsets.get(domain, 1)) > _NEWEST_OPSETS[domain]:
        # A later opset redefines few operators, and an onnx that knows it can tell which.
        newest = onnx.defs.onnx_ml_opset_version() if domain else onnx.defs.onnx_opset_version()
        if opset <= newest and onnx.defs.has(node.op_type, domain):
            opset = onnx.defs.get_schema(node.op_type, opset, domain).since_version
        require_known("opset", [opset], range(_NEWEST_OPSETS[domain] + 1))
    require_known("attribute", attributes, [*_ATTRIBUTES.get(node.op_type, ()), *_HARMLESS])
    for name in attributes.keys() & _CHOICES.keys():
        require_known(name, [attributes[name]], _CHOICES[name])
