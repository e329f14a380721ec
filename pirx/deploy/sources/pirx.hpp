// The C++ types that the packages of all models share. C++11; no exceptions or RTTI needed.
#ifndef PIRX_HPP
#define PIRX_HPP

#include <cstring>
#include <string>
#include <vector>

#include "pirx.h"

namespace pirx {

struct Status {
    PirxStatus code;
    std::string message;
    bool ok() const { return code == PIRX_OK; }
};

template <typename T> struct DtypeOf;
#define PIRX_DTYPE_OF(type, dtype) \
    template <> struct DtypeOf<type> { static constexpr PirxDtype value = dtype; };
PIRX_DTYPE_OF(bool, PIRX_BOOL)
PIRX_DTYPE_OF(int8_t, PIRX_INT8)
PIRX_DTYPE_OF(int16_t, PIRX_INT16)
PIRX_DTYPE_OF(int32_t, PIRX_INT32)
PIRX_DTYPE_OF(int64_t, PIRX_INT64)
PIRX_DTYPE_OF(uint8_t, PIRX_UINT8)
PIRX_DTYPE_OF(uint16_t, PIRX_UINT16)
PIRX_DTYPE_OF(uint32_t, PIRX_UINT32)
PIRX_DTYPE_OF(uint64_t, PIRX_UINT64)
PIRX_DTYPE_OF(float, PIRX_FLOAT32)
PIRX_DTYPE_OF(double, PIRX_FLOAT64)
#undef PIRX_DTYPE_OF

// It owns its memory, and may outlive its session.
struct Tensor {
    std::string name;
    PirxDtype dtype = PIRX_FLOAT32;
    std::vector<int64_t> shape;
    std::vector<unsigned char> bytes;

    Tensor() = default;
    explicit Tensor(const PirxTensor &view)
        : name(view.name), dtype(view.dtype), shape(view.shape, view.shape + view.rank), bytes(view.bytes) {
        if (view.bytes) std::memcpy(bytes.data(), view.data, view.bytes);
    }

    size_t size() const { return bytes.size() / pirx_dtype_bytes(dtype); }

    // Null if T is not the dtype.
    template <typename T> const T *data() const {
        return dtype == DtypeOf<T>::value ? reinterpret_cast<const T *>(bytes.data()) : nullptr;
    }
};

}  // namespace pirx

#endif
