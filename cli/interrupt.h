#pragma once

namespace hone {

// From now on the first SIGINT or SIGTERM only makes Interrupted() true. The second, like any
// SIGINT before this call, ends the process.
void CatchFirstInterrupt();
bool Interrupted();

// Makes SIGINT end the process with status 130. Before that, or SIGTERM or SIGHUP, ends it, its
// temporary files are removed. Call it once, before the others.
void ExitOnInterrupt();

}  // namespace hone
