#include "bench/tables/tables.h"

#include "base/file.h"
#include "base/status_macros.h"

namespace hone {

absl::StatusOr<CostModel> TableFlags::Pretrained(const Backend& backend) const {
  FeatureSet features = backend.feature_set();
  if (pretrained.empty()) return CostModel(features);
  HONE_ASSIGN_OR_RETURN(const Bytes bytes, ReadFile(pretrained));
  HONE_RETURN_IF_ERROR(Trees::Load(bytes.view(), features.version).status());
  features.pretrained = bytes.view();
  return CostModel(features);
}

absl::StatusOr<std::string> CachedAnswer(Cache& cache, const SearchKey& key) {
  HONE_ASSIGN_OR_RETURN(const SearchState state, cache.Load(key));
  return state.chosen.empty() && state.Fastest() != nullptr ? state.Fastest()->schedule()
                                                            : state.chosen;
}

}  // namespace hone
