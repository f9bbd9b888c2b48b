/* Runs a program block by block: its control flow, and the sizes and memory that follow its data.
 */
#include "runtime/device.h"
#include "runtime/state.h"
#include "runtime/system.h"

int hone_reserve_on_host(HoneContext* context, int64_t base, int64_t bytes, int64_t kept) {
  if (!hone_memory_reserve(&context->memory, base, bytes, kept, context->data_chose)) {
    return hone_fail(context, HONE_NO_MEMORY,
                     "%s, which need more memory than this machine can spare",
                     context->data_chose ? "the data lead to sizes" : "the inputs have shapes");
  }
  context->bases[base] = context->memory.mappings[base].data;
  return HONE_OK;
}

int hone_reserve_block(HoneContext* context, const HoneBlock* block) {
  int code = HONE_OK;
  for (int64_t i = 0; code == HONE_OK && i < block->num_reservations; ++i) {
    const HoneReservation* reservation = &block->reservations[i];
    code = hone_device_reserve(context, reservation->base, context->values[reservation->bytes], 0);
  }
  return code;
}

int hone_fail_at_index(HoneContext* context, const HoneCall* call, int64_t index, int64_t extent) {
  return hone_fail(context, HONE_BAD_INDEX,
                   "tensor \"%.300s\" holds the index %ld, outside the valid range [%ld, %ld]",
                   call->index_name, index, -extent, extent - 1);
}

/* The last steps of SplitMix64. */
static uint64_t Mix(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

static int64_t Draw(HoneContext* context, const HoneTransfer* draw) {
  const uint64_t seed = draw->kind == kHoneSeededDraw ? context->seed : context->entropy;
  const uint64_t stream = Mix(Mix(seed + 1) + (uint64_t)context->values[draw->value]);
  const uint64_t bits = Mix(stream + context->draws[draw->target]++);
  return (int64_t)(bits % ((uint64_t)hone_program.sizes[draw->target].max + 1));
}

static int Transfer(HoneContext* context, const HoneTransfer* transfer) {
  int64_t value = context->values[transfer->value];
  if (transfer->rows.base != kHoneBaseNull) return hone_state_store_rows(context, transfer);
  if (transfer->kind == kHoneStore) {
    const int64_t offset = context->values[transfer->offset];
    const int64_t end = offset < 0 || value < 0 ? -1 : offset + value;
    /* A kernel may read the start of an empty tensor, and discard it. */
    const int64_t room = end == 0 ? context->values[transfer->room] : end;
    const int code = hone_device_reserve(context, transfer->target, room, offset);
    return code != HONE_OK
               ? code
               : hone_device_store(context, transfer->target, offset, transfer->source, value);
  }
  if (transfer->kind == kHoneRead) {
    const int code = hone_device_read(context, transfer->source, &value);
    if (code != HONE_OK) return code;
  }
  if (transfer->kind >= kHoneDraw) value = Draw(context, transfer);
  const HoneSize* size = &hone_program.sizes[transfer->target];
  if (value < size->min || value > size->max) {
    return hone_fail(context, HONE_BAD_SHAPE,
                     "%.300s is %ld in this run, but must be from %ld to %ld", size->name, value,
                     size->min, size->max);
  }
  context->values[transfer->target] = value;
  return HONE_OK;
}

static int Enter(HoneContext* context, const HoneBlock* block) {
  context->data_chose = block != hone_program.blocks;
  if (context->data_chose) {
    hone_evaluate_formulas(block, context->values);
    const HoneMessage message = {context->message, sizeof context->message};
    if (!hone_check_requirements(&hone_program, block, context->values, message)) {
      atomic_store(&context->error, context->message);
      return HONE_BAD_SHAPE;
    }
  }
  return hone_reserve_block(context, block);
}

static int RunBlocks(HoneContext* context) {
  for (int64_t id = 0; id < hone_program.num_blocks;) {
    const HoneBlock* block = &hone_program.blocks[id];
    int code = Enter(context, block);
    if (code == HONE_OK) code = hone_device_run_calls(context, block);
    for (int64_t i = 0; code == HONE_OK && i < block->num_transfers; ++i) {
      code = Transfer(context, &block->transfers[i]);
    }
    if (code != HONE_OK) return code;
    id = context->values[block->condition] > 0 ? id + 1 : block->otherwise;
  }
  return HONE_OK;
}

int hone_run_blocks(HoneContext* context) {
  const int code = RunBlocks(context);
  context->data_chose = false;
  /* So that output_shape shows no size of a run that failed. */
  for (int64_t id = 1; code != HONE_OK && id < hone_program.num_blocks; ++id) {
    const HoneBlock* block = &hone_program.blocks[id];
    for (int64_t i = 0; i < block->num_formulas; ++i)
      context->values[block->formulas[i].result] = -1;
  }
  return code;
}
