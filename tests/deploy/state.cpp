// Drives the state of the package `recorder`, whose names for its total and its history are the arguments.
#undef NDEBUG
#include <cassert>
#include <fstream>
#include <iterator>

#include "pirx_recorder.hpp"

static pirx::Status step(pirx_recorder::Session &session, int64_t index) {
    assert(session.set_input("x", std::vector<float>{10, 20}, {2}).ok());
    assert(session.set_input("index", std::vector<int64_t>{index}, {}).ok());
    return session.run();
}

int main(int, char **arguments) {
    const char *total = arguments[1], *history = arguments[2];
    std::ifstream file("model.bin", std::ios::binary);
    std::string model(std::istreambuf_iterator<char>(file), {});
    pirx_recorder::Session session, other;
    assert(session.load(model.data(), model.size()).ok() && other.load(model.data(), model.size()).ok());
    assert(session.describe_inputs().size() == 2 && session.describe_outputs().size() == 2);

    for (int turn = 0; turn < 100; turn++) assert(step(session, 1).ok());
    assert(session.outputs().at("count").data<int64_t>()[0] == 107);
    assert(step(session, 2).code == PIRX_RUN_FAULT && std::string(pirx_recorder_fault()) == "IndexError");
    auto state = session.state();
    assert(state.at(total).data<float>()[1] == 2002 && state.at(history).shape == std::vector<int64_t>{101});

    assert(other.state().at(total).data<float>()[1] == 2);
    assert(other.set_state(history, state.at(history)).ok());
    assert(other.set_state(history, state.at(total)).message.find("should be int64, not float32") != std::string::npos);
    assert(!*pirx_recorder_fault() && !other.set_state("x", state.at(total)).ok());
    assert(step(other, 1).ok() && other.outputs().at("count").data<int64_t>()[0] == 108);

    assert(session.reset_state().ok() && step(session, 0).ok());
    assert(session.outputs().at("count").data<int64_t>()[0] == 7 && session.state().at(total).data<float>()[0] == 11);
}
