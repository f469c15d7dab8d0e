"""The public names. None of them may go or change its parameters, and a new one is a promise too."""

import dataclasses
import inspect
import pickle
import pkgutil
import re

import pytest

import tensorops
from tensorops import ops

FUNCTIONS = {
    "checkpoint": "function",
    "compile": "function stream trades",
    "constant": "array stream",
    "default_stream": "device",
    "describe_op": "name",
    "detach": "arrays",
    "empty": "shape dtype device",
    "empty_pinned": "shape dtype device",
    "from_dlpack": "array",
    "get_num_threads": "",
    "grad": "function argnums has_aux",
    "list_backends": "",
    "list_libraries": "",
    "list_ops": "",
    "list_plugins": "",
    "load": "path",
    "load_gguf": "path",
    "load_safetensors": "path mmap",
    "save": "path array",
    "save_gguf": "path arrays metadata formats types",
    "save_npz": "path arrays compress",
    "save_safetensors": "path arrays metadata",
    "set_num_threads": "count",
    "shape_only": "shape dtype",
    "value_and_grad": "function argnums has_aux",
}
CLASSES = {
    "Communicator": "close rank size",
    "Compiled": "arena_bytes compile_count plan plan_count trades",
    "Error": "",
    "Gguf": "close",
    "Npz": "files",
    "Plan": "arena_bytes command_count derived_bytes dot inputs outputs peak_bytes profile step_count trades",
    "Profile": "save_chrome_trace",
    "Safetensors": "",
    "Stream": "device native threads wait",
    "Tensor": "T broadcast_to derived_bytes device dtype flip is_constant is_contiguous is_read_only "
    "is_shape_only item ndim permute reshape shape size strides to tolist",
}


def public(names):
    return sorted(name for name in names if not name.startswith("_"))


def parameters(function):
    if inspect.isfunction(function):
        return list(inspect.signature(function).parameters)
    return re.findall(r"(\w+): ", function.__doc__.splitlines()[0])  # nanobind puts the signature there


def test_the_package_has_these_names_and_no_more():
    expected = sorted([*FUNCTIONS, *CLASSES, "ErrorCode", "builtin", "ops"])
    assert public(dir(tensorops)) == tensorops.__all__ == expected
    assert public(each.name for each in pkgutil.iter_modules(tensorops.__path__)) == ["builtin", "ops"]
    assert public(dir(ops)) == tensorops.list_ops()
    assert public(dir(ops.add)) == ["backward"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_functions_parameters(name):
    assert parameters(getattr(tensorops, name)) == FUNCTIONS[name].split()


@pytest.mark.parametrize("name", CLASSES)
def test_the_members_of_a_class(name):
    assert public(vars(getattr(tensorops, name))) == CLASSES[name].split()


def test_the_records_have_these_fields_and_can_gain_more():
    info = tensorops.describe_op("cdist")
    x = tensorops.empty(0)
    plan = tensorops.compile(ops.sum).plan(x)
    records = {
        plan.inputs[0]: "name dtype shape varying_axes device is_written",
        plan.profile(x): "result steps table chrome_trace",
        plan.profile(x).steps[0]: "command name backend operands scratch_bytes start seconds",
        info: "name family doc differentiable forward_ulps backward_ulps accuracy inputs outputs "
        "attributes dynamic_shape takes_storage_types takes_complex",
        info.inputs[0]: "name doc optional variadic differentiable needs_output_grads needs_inputs "
        "needs_outputs needs_input_shapes",
        info.attributes[0]: "name doc type required default choices",
        tensorops.list_backends()[0]: "name device_type origin",
    }
    for record, fields in records.items():
        assert [each.name for each in dataclasses.fields(record)] == fields.split()
        assert not isinstance(record, tuple)
    assert [each.type for each in info.attributes] == ["string", "float", "float", "dtype", "ints", "ints"]


def test_a_pickled_error_names_no_private_module():
    assert b"_errors" not in pickle.dumps(tensorops.Error("wrong", tensorops.ErrorCode.SHAPE))
