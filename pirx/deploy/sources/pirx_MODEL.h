/* Runs one model. No function prints, exits or aborts.
 * A session is for one thread at a time, and sessions are independent of each other. */
#ifndef pirx_MODEL_H
#define pirx_MODEL_H

#include "pirx.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pirx_MODEL_session pirx_MODEL_session;

/* Why the calling thread's latest failed call failed. It lasts until that thread's next failure. */
const char *pirx_MODEL_message(void);

/* If that was a fault of a run, the error that Python would raise, such as "IndexError". Else "". */
const char *pirx_MODEL_fault(void);

/* `buffer` holds model.bin, and may be freed afterwards. `context` may be null. On failure `*session` is null. */
PirxStatus pirx_MODEL_create(const void *buffer, size_t bytes, const PirxContext *context, pirx_MODEL_session **session);
void pirx_MODEL_destroy(pirx_MODEL_session *session);

/* The name, dtype and shape of each input and output. A size that varies is -1, and there is no data. */
int pirx_MODEL_input_count(void);
int pirx_MODEL_output_count(void);
PirxStatus pirx_MODEL_describe_input(int index, PirxTensor *description);
PirxStatus pirx_MODEL_describe_output(int index, PirxTensor *description);

/* Copies the data and the shape of the input `input->name`. They stay set until they are set again. */
PirxStatus pirx_MODEL_set_input(pirx_MODEL_session *session, const PirxTensor *input);

PirxStatus pirx_MODEL_run(pirx_MODEL_session *session);

/* `output` points into the session, and lasts until the next run. */
PirxStatus pirx_MODEL_get_output(const pirx_MODEL_session *session, const char *name, PirxTensor *output);

/* State is what each run leaves for the next. A call that fails, a run among them, does not change it.
 * `get_state` points into the session, and lasts until the state next changes. `set_state` copies. */
int pirx_MODEL_state_count(void);
PirxStatus pirx_MODEL_describe_state(int index, PirxTensor *description);
PirxStatus pirx_MODEL_get_state(const pirx_MODEL_session *session, const char *name, PirxTensor *state);
PirxStatus pirx_MODEL_set_state(pirx_MODEL_session *session, const PirxTensor *state);
PirxStatus pirx_MODEL_reset_state(pirx_MODEL_session *session);

#ifdef __cplusplus
}
#endif

#endif
