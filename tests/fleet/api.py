"""A client and a pretend worker, with nothing but the generated stubs."""

import threading
import zlib

import grpc
import pytest
from hone.v1 import fleet_pb2, fleet_pb2_grpc, leases_pb2, leases_pb2_grpc, trial_pb2

from cluster import PATIENCE, wait_for

Job, Trial = fleet_pb2.Job, trial_pb2.Trial


def refusal(call, *arguments, **options):
    """The code's name and the message with which a call fails."""
    with pytest.raises(grpc.RpcError) as caught:
        list(call(*arguments, **options))
    return f"{caught.value.code().name}: {caught.value.details()}"


class Client:
    def __init__(self, cluster):
        self.stub = fleet_pb2_grpc.FleetStub(cluster.channel())

    def upload(self, path, name=""):
        data = path.read_bytes()
        chunks = (fleet_pb2.Chunk(data=data[i : i + 4096]) for i in range(0, len(data), 4096))
        file = self.stub.UploadFile(chunks, wait_for_ready=True)
        file.name = name
        return file

    def submit(self, model, request_id="", **spec):
        spec = fleet_pb2.JobSpec(model=self.upload(model), **spec)
        return self.stub.SubmitJob(fleet_pb2.SubmitJobRequest(request_id=request_id, spec=spec))

    def get(self, job):
        return self.stub.GetJob(fleet_pb2.GetJobRequest(id=job.id), wait_for_ready=True)

    def finish(self, job):
        request = fleet_pb2.GetJobRequest(id=job.id)
        return list(self.stub.WatchJob(request, timeout=PATIENCE, wait_for_ready=True))[-1]

    def succeed(self, job):
        job = self.finish(job)
        assert job.state == Job.STATE_SUCCEEDED, job.error
        return job

    def records(self):
        return list(self.stub.ExportTrials(fleet_pb2.ExportTrialsRequest(), wait_for_ready=True))

    def classes(self):
        return self.stub.ListDevices(fleet_pb2.ListDevicesRequest(), wait_for_ready=True).classes


def pretend_seconds(schedule):
    return 1e-3 * (1 + zlib.crc32(schedule.encode()) / 2**32)


def pretend_class(name="pretend"):
    caches = {"l1_bytes": 2**15, "l2_bytes": 2**19, "l3_bytes": 2**24}
    return trial_pb2.DeviceClass(name=name, target="x86-64-v2", threads=1, **caches)


class PretendWorker:
    """Makes up timings. As a context manager, it works on a thread."""

    def __init__(self, cluster, name="pretend", device_class=None, slowness=1, wrong=False):
        self.stub = leases_pb2_grpc.LeasesStub(cluster.channel())
        self.slowness, self.wrong = slowness, wrong
        self.stored = []  # (subgraph, schedule) of each acknowledged trial
        device_class = device_class or pretend_class()
        version = Client(cluster).stub.ListDevices(fleet_pb2.ListDevicesRequest()).codegen_version
        device = trial_pb2.Device(device_class=device_class, codegen_version=version)
        self.registration = leases_pb2.RegisterRequest(instance=name, name=name, device=device)
        self.register()

    def register(self):
        self.id = self.stub.Register(self.registration).worker

    def leave(self):
        self.stub.Leave(leases_pb2.LeaveRequest(worker=self.id))

    def poll(self):
        lease = self.stub.TakeLease(leases_pb2.TakeLeaseRequest(worker=self.id))
        return lease if lease.id else None

    def take(self):
        return wait_for(self.poll)

    def measure(self, request):
        def trial(schedule, wrong=False):
            if wrong:
                return Trial(schedule=schedule, outcome=Trial.OUTCOME_WRONG)
            seconds = self.slowness * pretend_seconds(schedule)
            return Trial(schedule=schedule, outcome=Trial.OUTCOME_OK, seconds=seconds)

        result = trial_pb2.MeasureResult(id=request.id, device_seconds=0.1)
        if request.HasField("batch"):
            result.batch.baseline.CopyFrom(trial(request.batch.baseline))
            result.batch.trials.extend(trial(s, self.wrong) for s in request.batch.candidates)
        for finalists in request.plan.finalists:
            result.plan.tasks.add(
                schedule=finalists.schedules[0], default_seconds=1, tuned_seconds=1
            )
            result.plan.default_seconds = result.plan.tuned_seconds = 1
        return result

    def complete(self, lease):
        result = self.measure(lease.request)
        request = leases_pb2.CompleteLeaseRequest(worker=self.id, lease=lease.id, result=result)
        if stored := self.stub.CompleteLease(request).stored:
            batch = lease.request.batch
            new = batch.candidates[: len(batch.candidates) - batch.repeats]
            self.stored += [(batch.subgraph, schedule) for schedule in new]
        return stored

    def work(self):
        while not self.stop.is_set():
            try:
                self.register()
                while not self.stop.is_set():
                    if lease := self.poll():
                        self.complete(lease)
            except grpc.RpcError:
                self.stop.wait(0.05)

    def __enter__(self):
        self.stop = threading.Event()
        self.thread = threading.Thread(target=self.work)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stop.set()
        self.thread.join()
