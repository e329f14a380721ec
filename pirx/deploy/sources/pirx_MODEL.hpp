// Runs one model from C++. Nothing here is deleted by hand.
#ifndef pirx_MODEL_HPP
#define pirx_MODEL_HPP

#include <map>
#include <memory>

#include "pirx.hpp"
#include "pirx_MODEL.h"

namespace pirx_MODEL {

class Session {
  public:
    // `buffer` holds model.bin, and may be freed afterwards. On failure, a model that was loaded before stays.
    pirx::Status load(const void *buffer, size_t bytes, int threads = 1) {
        PirxContext context = {threads};
        pirx_MODEL_session *created = nullptr;
        PirxStatus code = pirx_MODEL_create(buffer, bytes, &context, &created);
        if (created) session_.reset(created);
        return status(code);
    }

    // Names, dtypes and shapes, in which a size that varies is -1.
    static std::vector<pirx::Tensor> describe_inputs() { return described(pirx_MODEL_describe_input, pirx_MODEL_input_count()); }
    static std::vector<pirx::Tensor> describe_outputs() { return described(pirx_MODEL_describe_output, pirx_MODEL_output_count()); }
    static std::vector<pirx::Tensor> describe_state() { return described(pirx_MODEL_describe_state, pirx_MODEL_state_count()); }

    template <typename T>
    pirx::Status set_input(const std::string &name, const T *data, size_t count, const std::vector<int64_t> &shape) {
        return set(name, pirx::DtypeOf<T>::value, shape, data, count * sizeof(T));
    }

    template <typename T>
    pirx::Status set_input(const std::string &name, const std::vector<T> &data, const std::vector<int64_t> &shape) {
        return set_input(name, data.data(), data.size(), shape);
    }

    // For any dtype, and to pass an output on as an input.
    pirx::Status set_input(const std::string &name, const pirx::Tensor &tensor) {
        return set(name, tensor.dtype, tensor.shape, tensor.bytes.data(), tensor.bytes.size());
    }

    pirx::Status run() { return status(pirx_MODEL_run(session_.get())); }

    // Copies of all outputs, by name. There are none unless the latest run succeeded.
    std::map<std::string, pirx::Tensor> outputs() const { return copies(pirx_MODEL_get_output, describe_outputs()); }

    // Copies of what each run leaves for the next, by name.
    std::map<std::string, pirx::Tensor> state() const { return copies(pirx_MODEL_get_state, describe_state()); }

    pirx::Status set_state(const std::string &name, const pirx::Tensor &tensor) {
        return set(name, tensor.dtype, tensor.shape, tensor.bytes.data(), tensor.bytes.size(), pirx_MODEL_set_state);
    }

    pirx::Status reset_state() { return status(pirx_MODEL_reset_state(session_.get())); }

  private:
    std::map<std::string, pirx::Tensor> copies(PirxStatus (*get)(const pirx_MODEL_session *, const char *, PirxTensor *),
                                               const std::vector<pirx::Tensor> &wanted) const {
        std::map<std::string, pirx::Tensor> all;
        PirxTensor view;
        for (const pirx::Tensor &described : wanted)
            if (get(session_.get(), described.name.c_str(), &view) == PIRX_OK) all.emplace(described.name, pirx::Tensor(view));
        return all;
    }

    static pirx::Status status(PirxStatus code) { return {code, code == PIRX_OK ? "" : pirx_MODEL_message()}; }

    static std::vector<pirx::Tensor> described(PirxStatus (*describe)(int, PirxTensor *), int count) {
        std::vector<pirx::Tensor> all;
        PirxTensor view;
        for (int index = 0; index < count; index++)
            if (describe(index, &view) == PIRX_OK) all.emplace_back(view);
        return all;
    }

    pirx::Status set(const std::string &name, PirxDtype dtype, const std::vector<int64_t> &shape, const void *data,
                     size_t bytes, PirxStatus (*put)(pirx_MODEL_session *, const PirxTensor *) = pirx_MODEL_set_input) {
        PirxTensor view = {name.c_str(), dtype, static_cast<int>(shape.size()), shape.data(), data, bytes};
        return status(put(session_.get(), &view));
    }

    std::unique_ptr<pirx_MODEL_session, void (*)(pirx_MODEL_session *)> session_{nullptr, pirx_MODEL_destroy};
};

}  // namespace pirx_MODEL

#endif
