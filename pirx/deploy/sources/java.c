/* The native methods of Model.java. All data crosses in direct buffers, so these need only three of JNI's functions.
 * They are declared here, at the places that JNI's specification fixes, and a package builds with no JDK. */
#include <string.h>

#include "pirx_MODEL.h"

typedef const struct jni_functions *JNIEnv;
typedef void *jobject;
struct jni_functions {
    void *earlier[229];
    jobject (*NewDirectByteBuffer)(JNIEnv *, void *address, int64_t capacity);
    void *(*GetDirectBufferAddress)(JNIEnv *, jobject buffer);
    int64_t (*GetDirectBufferCapacity)(JNIEnv *, jobject buffer);
};

#define METHOD(type, name, ...) \
    __attribute__((visibility("default"))) type Java_pirx_1MODEL_Model_##name(JNIEnv *env, jobject owner, __VA_ARGS__)
#define ADDRESS(buffer) (*env)->GetDirectBufferAddress(env, buffer)
#define BYTES(buffer) (size_t)(*env)->GetDirectBufferCapacity(env, buffer)
#define SESSION(handle) ((pirx_MODEL_session *)(intptr_t)(handle))

enum { INPUT, OUTPUT, STATE };
enum { NAME, SHAPE, DATA };

/* Java copies from it at once. */
static jobject view(JNIEnv *env, const void *data, size_t bytes) {
    return bytes > INT32_MAX ? NULL : (*env)->NewDirectByteBuffer(env, bytes ? (void *)data : (void *)"", (int64_t)bytes);
}

static PirxStatus describe(int role, int index, PirxTensor *tensor) {
    return (role == INPUT ? pirx_MODEL_describe_input : role == OUTPUT ? pirx_MODEL_describe_output : pirx_MODEL_describe_state)(index, tensor);
}

METHOD(jobject, text, uint8_t is_fault) {
    const char *text = is_fault ? pirx_MODEL_fault() : pirx_MODEL_message();
    return view(env, text, strlen(text));
}

METHOD(int32_t, create, jobject weights, int32_t threads, jobject handle) {
    pirx_MODEL_session *session;
    PirxStatus status = pirx_MODEL_create(BYTES(weights) ? ADDRESS(weights) : "", BYTES(weights), &(PirxContext){threads}, &session);
    memcpy(ADDRESS(handle), &(int64_t){(intptr_t)session}, sizeof(int64_t));
    return status;
}

METHOD(void, destroy, int64_t handle) { pirx_MODEL_destroy(SESSION(handle)); }
METHOD(int32_t, advance, int64_t handle) { return pirx_MODEL_run(SESSION(handle)); }
METHOD(int32_t, reset, int64_t handle) { return pirx_MODEL_reset_state(SESSION(handle)); }

/* -1 past the last. */
METHOD(int32_t, dtype, int32_t role, int32_t index) {
    PirxTensor tensor;
    return describe(role, index, &tensor) == PIRX_OK ? (int32_t)tensor.dtype : -1;
}

/* Of a session's tensor, or with no session of its description. Null if it is more than a buffer can hold. */
METHOD(jobject, part, int64_t handle, int32_t role, int32_t index, int32_t part) {
    PirxTensor tensor;
    describe(role, index, &tensor);
    if (handle) (role == STATE ? pirx_MODEL_get_state : pirx_MODEL_get_output)(SESSION(handle), tensor.name, &tensor);
    if (part == NAME) return view(env, tensor.name, strlen(tensor.name));
    return part == SHAPE ? view(env, tensor.shape, (size_t)tensor.rank * sizeof(int64_t)) : view(env, tensor.data, tensor.bytes);
}

METHOD(int32_t, put, int64_t handle, int32_t role, int32_t index, int32_t dtype, jobject shape, jobject data) {
    PirxTensor tensor;
    int64_t sizes[64]; /* the buffer may not be aligned. No model has this rank, so the session refuses any higher. */
    describe(role, index, &tensor);
    if (BYTES(shape)) memcpy(sizes, ADDRESS(shape), BYTES(shape) < sizeof sizes ? BYTES(shape) : sizeof sizes);
    tensor = (PirxTensor){tensor.name, (PirxDtype)dtype, (int)(BYTES(shape) / sizeof *sizes), sizes, ADDRESS(data), BYTES(data)};
    return (role == STATE ? pirx_MODEL_set_state : pirx_MODEL_set_input)(SESSION(handle), &tensor);
}
