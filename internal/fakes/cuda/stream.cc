// Streams and events. There is no default stream.
#include <chrono>
#include <memory>
#include <optional>

#include "coherence.h"
#include "driver.h"

using Clock = std::chrono::steady_clock;

struct CUevent_st {
	// Null until recorded, and empty until the stream gets that far.
	std::shared_ptr<std::optional<Clock::time_point>> reached;
	CUstream stream = nullptr;  // on which it was last recorded
	bool timed = true;
};

namespace fake {

CUresult check_stream(CUstream stream) {
	if (CUresult refusal = check_context()) return refusal;
	return current()->streams.count(stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

// advance runs work until the stream is empty or held up, or until a kernel has ended and
// more is to come. The host can so watch a long queue, as it can on a GPU.
static CUresult advance(CUstream stream, bool *held_up) {
	*held_up = true;
	if (stream->capturing) return complain(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a wait for a stream that is being captured");
	if (stream->launched && fake_fault("hang")) return CUDA_ERROR_NOT_READY;
	CUresult &failure = current()->failure;
	while (!stream->pending.empty() && failure == CUDA_SUCCESS) {
		const bool is_kernel = stream->pending.front().is_kernel;
		if (!is_kernel) settle();
		CUresult result = stream->pending.front().run();
		if (result == CUDA_ERROR_NOT_READY) return result;
		stream->pending.pop_front();
		failure = result;
		if (is_kernel && failure == CUDA_SUCCESS && !stream->pending.empty()) {
			*held_up = false;
			return CUDA_ERROR_NOT_READY;
		}
	}
	settle();
	return failure;
}

CUresult drain(CUstream stream) {
	CUresult result;
	bool held_up;
	while ((result = advance(stream, &held_up)) == CUDA_ERROR_NOT_READY)
		if (held_up) usleep(1000);
	return result;
}

CUresult drain_context() {
	for (CUstream stream : current()->streams) drain(stream);
	return current()->failure;
}

}  // namespace fake

using namespace fake;

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
	ENTER(check_context());
	if (flags > CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
	*stream = new CUstream_st;
	current()->streams.insert(*stream);
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
	ENTER(check_stream(stream));
	count("sync");
	return drain(stream);
}

CUresult cuStreamQuery(CUstream stream) {
	ENTER(check_stream(stream));
	bool held_up;
	return advance(stream, &held_up);
}

CUresult cuStreamDestroy(CUstream stream) {
	ENTER(cuStreamSynchronize(stream));
	current()->streams.erase(stream);
	delete stream;
	return CUDA_SUCCESS;
}

int fake_cuda_enqueue(void *handle, int (*work)(void *), void *argument) {
	CUstream stream = static_cast<CUstream>(handle);
	ENTER(check_stream(stream));
	stream->pending.push_back([=] { return CUresult(work(argument)); });
	return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
	ENTER(check_context());
	if (flags != CU_EVENT_DEFAULT && flags != CU_EVENT_DISABLE_TIMING) return CUDA_ERROR_NOT_SUPPORTED;
	*event = new CUevent_st;
	(*event)->timed = flags == CU_EVENT_DEFAULT;
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
	ENTER(check_stream(stream));
	event->stream = stream;
	event->reached = std::make_shared<std::optional<Clock::time_point>>();
	stream->pending.push_back([reached = event->reached] {
		*reached = Clock::now();
		return CUDA_SUCCESS;
	});
	return CUDA_SUCCESS;
}

// UCX learns in this way that its copies have ended.
CUresult cuEventQuery(CUevent event) {
	ENTER(check_context());
	if (!event->reached || *event->reached) return CUDA_SUCCESS;
	CUresult progress = cuStreamQuery(event->stream);
	return *event->reached ? CUDA_SUCCESS : progress;
}

CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
	ENTER(check_context());
	if (!start->reached || !end->reached || !start->timed || !end->timed) return CUDA_ERROR_INVALID_HANDLE;
	if (!*start->reached || !*end->reached) return CUDA_ERROR_NOT_READY;
	*ms = std::chrono::duration<float, std::milli>(**end->reached - **start->reached).count();
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
	ENTER(check_context());
	delete event;
	return CUDA_SUCCESS;
}
