package openai

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
)

const responsesPath = "/v1/responses"

// respond sends a request with those members to a strict handler on a fake.
func respond(members string, answers ...llmtest.Answer) (*httptest.ResponseRecorder, []llm.Request) {
	fake := llmtest.Script(answers...)
	w := call(NewServiceHandler(fake, Options{Strict: true}), responsesPath, "{"+members+"}")
	return w, fake.Requests()
}

// responseEvents checks that each event is named by its type, and numbered in turn.
func responseEvents(t *testing.T, w *httptest.ResponseRecorder) (list []map[string]any) {
	t.Helper()
	if w.Code != http.StatusOK || w.Header().Get("Content-Type") != "text/event-stream" {
		t.Fatalf("%d: %s", w.Code, w.Body)
	}
	for text := range strings.SplitSeq(strings.TrimSuffix(w.Body.String(), "\n\n"), "\n\n") {
		name, data, _ := strings.Cut(text, "\ndata: ")
		event := decode(t, data).(map[string]any)
		if name != fmt.Sprint("event: ", event["type"]) || event["sequence_number"] != float64(len(list)) {
			t.Fatalf("event %d is %q", len(list), text)
		}
		list = append(list, event)
	}
	return list
}

// replayEvents builds the output from a stream's openings and deltas as a client does, checks every "done" event against
// it, and returns the last event's response.
func replayEvents(t *testing.T, list []map[string]any) any {
	t.Helper()
	output := []any{}
	var item, holder map[string]any // the open item, and what takes its deltas
	member := ""
	same := func(event map[string]any, got, want any) {
		t.Helper()
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%v has %v, want %v", event, got, want)
		}
	}
	for _, event := range list[2 : len(list)-1] {
		name := event["type"].(string)
		same(event, event["output_index"], float64(len(output)))
		same(event, item == nil, name == "response.output_item.added")
		if id, ok := event["item_id"]; ok {
			same(event, id, item["id"])
		}
		switch {
		case name == "response.output_item.added":
			item = maps.Clone(event["item"].(map[string]any))
			holder, member = item, "arguments"
		case strings.HasSuffix(name, "part.added"):
			holder, member = maps.Clone(event["part"].(map[string]any)), "text"
			parts := "content"
			if event["summary_index"] != nil {
				parts = "summary"
			}
			item[parts] = append(item[parts].([]any), holder)
		case strings.HasSuffix(name, ".delta"):
			holder[member] = holder[member].(string) + event["delta"].(string)
			if scores, ok := event["logprobs"].([]any); ok {
				holder["logprobs"] = append(holder["logprobs"].([]any), scores...)
			}
		case strings.HasSuffix(name, "part.done"):
			same(event, event["part"], holder)
		case name == "response.output_item.done":
			done := event["item"].(map[string]any)
			same(event, item["status"], "in_progress")
			item["status"] = done["status"]
			if sealed, ok := done["encrypted_content"]; ok {
				item["encrypted_content"] = sealed
			}
			same(event, done, item)
			output, item = append(output, item), nil
		default:
			same(event, event[member], holder[member])
			same(event, event["logprobs"], holder["logprobs"])
		}
	}
	last := list[len(list)-1]
	same(last, at(t, last, "response.output"), output)
	same(last, last["type"], fmt.Sprint("response.", at(t, last, "response.status")))
	return last["response"]
}

// withoutIDs blanks what differs between two answers to one request.
func withoutIDs(response any) any {
	members := response.(map[string]any)
	members["id"], members["created_at"], members["completed_at"] = nil, nil, members["completed_at"] != nil
	for _, item := range members["output"].([]any) {
		delete(item.(map[string]any), "id")
	}
	return members
}
