#include "bench/tables/tables.h"

#include "base/file.h"
#include "base/status_macros.h"
#include "costmodel/pretrained.h"

namespace hone {

absl::StatusOr<CostModel> TableFlags::Pretrained() const {
  if (pretrained.empty()) return PretrainedModel();
  HONE_ASSIGN_OR_RETURN(const Bytes bytes, MapFile(pretrained));
  return CostModel::BuiltOn({bytes.data(), bytes.size()});
}

std::string TrialCostName(const SearchKey& key) { return "trial-seconds/" + key.subgraph_key; }

absl::StatusOr<std::string> CachedAnswer(Cache& cache, const SearchKey& key) {
  HONE_ASSIGN_OR_RETURN(const SearchState state, cache.Load(key));
  return state.chosen.empty() && state.Fastest() != nullptr ? state.Fastest()->schedule()
                                                            : state.chosen;
}

}  // namespace hone
