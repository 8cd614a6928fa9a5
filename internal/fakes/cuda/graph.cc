// Graphs, which are lists of a stream's work, made by capture.
#include "driver.h"

using namespace fake;

struct CUgraph_st {
	std::deque<Work> work;
};

struct CUgraphExec_st : CUgraph_st {};

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
	ENTER(check_stream(stream));
	if (stream->capturing) return CUDA_ERROR_ILLEGAL_STATE;
	if (!stream->pending.empty()) return complain(CUDA_ERROR_NOT_SUPPORTED, "only an idle stream can be captured");
	stream->capturing = true;
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
	ENTER(check_stream(stream));
	if (!stream->capturing) return CUDA_ERROR_ILLEGAL_STATE;
	stream->capturing = false;
	*graph = new CUgraph_st;
	(*graph)->work.swap(stream->pending);
	return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
	ENTER(check_context());
	if (!graph || flags != 0) return CUDA_ERROR_INVALID_VALUE;
	*executable = new CUgraphExec_st{*graph};
	return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
	ENTER(check_stream(stream));
	count("graph");
	stream->pending.insert(stream->pending.end(), executable->work.begin(), executable->work.end());
	return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
	ENTER(check_context());
	delete graph;
	return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
	ENTER(check_context());
	delete executable;
	return CUDA_SUCCESS;
}
