#pragma once

#include <memory>

#include "server/fleet.h"

namespace grpc {
class Service;
}

namespace hone {

// These check no token: the listener does, for every call.
std::unique_ptr<grpc::Service> NewFleetService(Fleet& fleet);
std::unique_ptr<grpc::Service> NewLeasesService(DeviceRegistry& devices);

}  // namespace hone
