// Drives the package of tests.support.device.recorder. names.txt names its total, its history and its odd output.
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import pirx_1st_model.Model;
import pirx_1st_model.Model.Code;
import pirx_1st_model.Model.Tensor;

class Use {
    static final Tensor X = Tensor.of(new float[] {10, 20}, 2);

    static Map<String, Tensor> pair(String first, Tensor one, String second, Tensor other) {
        Map<String, Tensor> both = new LinkedHashMap<>();
        both.put(first, one);
        both.put(second, other);
        return both;
    }

    static Map<String, Tensor> inputs(Tensor x, long index) {
        return pair("x", x, "index", Tensor.of(new long[] {index}));
    }

    static Model.Failure fails(Runnable call, Code code, String words) {
        try {
            call.run();
        } catch (Model.Failure failure) {
            assert failure.code == code && failure.getMessage().contains(words) : failure;
            return failure;
        }
        throw new AssertionError("no failure for " + words);
    }

    public static void main(String[] arguments) throws Exception {
        List<String> names = Files.readAllLines(Paths.get("names.txt"));
        String total = names.get(0), history = names.get(1), odd = names.get(2);
        byte[] weights = Files.readAllBytes(Paths.get("model.bin")), damaged = weights.clone();
        damaged[70] ^= 1;
        fails(() -> new Model(damaged), Code.INVALID_MODEL, "checksum");
        fails(() -> new Model(new byte[0]), Code.INVALID_MODEL, "empty");
        fails(() -> new Model(Arrays.copyOf(weights, 70)), Code.INVALID_MODEL, "truncated");
        fails(() -> new Model(ByteBuffer.wrap(weights), -1), Code.INVALID_ARGUMENT, "threads");

        Model model = new Model(FileChannel.open(Paths.get("model.bin")).map(FileChannel.MapMode.READ_ONLY, 0, weights.length), 2);
        assert model.run(inputs(X, 1)).get(odd).floats()[0] == 22;
        assert model.run(inputs(X, 1)).get("count").longs()[0] == 9;
        assert fails(() -> model.run(inputs(X, 2)), Code.RUN_FAULT, "index 2 is out of bounds").fault.equals("IndexError");
        fails(() -> model.run(inputs(Tensor.of(new double[2], 2), 0)), Code.INVALID_ARGUMENT, "float32, not float64");
        fails(() -> model.run(inputs(Tensor.of(new float[3], 3), 0)), Code.INVALID_ARGUMENT, "size 3 along axis 0");
        fails(() -> model.run(inputs(Tensor.of(new float[0], 2), 0)), Code.INVALID_ARGUMENT, "0 bytes");
        fails(() -> model.run(inputs(Tensor.of(new float[2], new long[99]), 0)), Code.INVALID_ARGUMENT, "not 99");
        fails(() -> model.run(inputs(null, 0)), Code.INVALID_ARGUMENT, "`x` is null");
        fails(() -> model.run(pair("x", X, "y", X)), Code.INVALID_ARGUMENT, "no input `y`");
        fails(() -> model.run(pair("x", X, "x", X)), Code.INVALID_ARGUMENT, "`index` is missing");
        fails(() -> model.setState(pair(total, X, history, X)), Code.INVALID_ARGUMENT, "int64, not float32");
        fails(X::ints, Code.INVALID_ARGUMENT, "FLOAT32, not INT32");
        assert Arrays.equals(model.state().get(total).floats(), new float[] {21, 42});

        model.setState(pair(total, X, history, Tensor.of(new long[0], 0)));
        assert model.run(inputs(X, 0)).get(odd).floats()[0] == 20;
        model.resetState();
        Thread[] threads = new Thread[4];
        Arrays.setAll(threads, at -> new Thread(() -> { for (int turn = 0; turn < 50; turn++) model.run(inputs(X, 1)); }));
        for (Thread thread : threads) thread.start();
        for (Thread thread : threads) thread.join();
        assert Arrays.equals(model.state().get(history).shape(), new long[] {201});

        model.close();
        model.close();
        try {
            model.run(inputs(X, 0));
        } catch (IllegalStateException closed) {
            System.out.println("done");
        }
    }
}
