"""Changes to the GPU's step that only a card can judge. None is in the library."""

from contextlib import contextmanager
from unittest import mock

_STREAM = """
#ifdef __CUDA_ARCH__
template <class T, int V>
__device__ __forceinline__ Pack<T, V> load_once(const T* address) {
  if constexpr (sizeof(T) * V == 16) {
    const float4 bits = __ldcs(reinterpret_cast<const float4*>(address));
    return *reinterpret_cast<const Pack<T, V>*>(&bits);
  } else {
    return load<T, V>(address);
  }
}
#else
#define load_once load
#endif

// Adds every"""

# Each has replacements for the text of kernels.cu, and new values for the launcher's constants.
CHANGES = {
    "as it is": ({}, {}),
    "batch 2": ({"BATCH = 4": "BATCH = 2"}, {}),
    "batch 8": ({"BATCH = 4": "BATCH = 8", "RESIDENT = 1024": "RESIDENT = 512"}, {}),
    "128 threads": ({"THREADS = 256": "THREADS = 128"}, {"THREADS": 128}),
    "512 threads": ({"THREADS = 256": "THREADS = 512"}, {"THREADS": 512}),
    "1,536 resident": ({"RESIDENT = 1024": "RESIDENT = 1536"}, {}),
    "streaming loads": (
        {
            "\n// Adds every": _STREAM,
            "old = load<": "old = load_once<",
            "extra = load<": "extra = load_once<",
        },
        {},
    ),
    "8-lane panels": ({}, {"WARP_BITS": 3}),
    "rows unshared": ({}, {"SHARING_BITS": 0}),
    "rows shared widely": ({}, {"SHARING_BITS": 5, "ENTRIES_TO_A_LANE": 2}),
    "long from 64": ({}, {"LONG_ROW": 64}),
}


def changed_source(source, name):
    for old, new in CHANGES[name][0].items():
        if source.count(old) != 1:
            raise ValueError(f"kernels.cu no longer has {old!r} exactly once")
        source = source.replace(old, new)
    return source


@contextmanager
def changed(cupy, name):
    """Within this, launchers that are built use the changed kernel, in float32."""
    from graphspec._backend.cuda import launcher

    replacements, constants = CHANGES[name]
    if replacements:
        module = cupy.RawModule(
            code=changed_source(launcher.SOURCE, name),
            name_expressions=[variant for variant in launcher.VARIANTS if "<float" in variant],
        )
        constants = constants | {"_kernel": lambda variant, _: module.get_function(variant)}
    with mock.patch.dict(vars(launcher), constants):
        yield
