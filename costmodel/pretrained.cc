#include "costmodel/pretrained.h"

__asm__(
    ".pushsection .rodata\n"
    "hone_pretrained_begin: .incbin \"" HONE_PRETRAINED_MODEL
    "\"\n"
    "hone_pretrained_end:\n"
    ".popsection\n");
extern "C" [[gnu::visibility("hidden")]] const char hone_pretrained_begin[], hone_pretrained_end[];

namespace hone {

CostModel PretrainedModel() {
  absl::StatusOr<CostModel> model =
      CostModel::BuiltOn({hone_pretrained_begin, hone_pretrained_end});
  // After a change to the features, the program must still run to make the next model.
  return model.ok() ? *std::move(model) : CostModel();
}

bool PretrainingCovers(const Target& target) { return target.vector_registers == 16; }

}  // namespace hone
