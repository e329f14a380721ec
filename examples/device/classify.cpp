// Prints the digit in each 28x28 image of a file of float32 pixels: classify model.bin digits.bin
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iterator>

#include "pirx_lenet.hpp"

static std::string read_file(const char *path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

int main(int count, char **arguments) {
    if (count != 3) return std::fprintf(stderr, "usage: %s model.bin digits.bin\n", arguments[0]), 2;
    std::string model = read_file(arguments[1]), bytes = read_file(arguments[2]);
    std::vector<float> pixels(bytes.size() / sizeof(float));
    std::memcpy(pixels.data(), bytes.data(), pixels.size() * sizeof(float));
    const int64_t batch = static_cast<int64_t>(pixels.size()) / (28 * 28);

    pirx_lenet::Session session;
    pirx::Status status = session.load(model.data(), model.size(), /*threads=*/2);
    if (status.ok()) status = session.set_input("images", pixels, {batch, 1, 28, 28});
    if (status.ok()) status = session.run();
    if (!status.ok()) return std::fprintf(stderr, "%s\n", status.message.c_str()), 1;

    const pirx::Tensor logits = session.outputs().at("output");
    for (const float *row = logits.data<float>(); row < logits.data<float>() + logits.size(); row += 10)
        std::printf("%d\n", static_cast<int>(std::max_element(row, row + 10) - row));
}
