package anthropic_test

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/weft/weft/anthropic"
	"github.com/weft/weft/llm/llmtest"
	"github.com/weft/weft/openai"
)

func ExampleJoin() {
	model := llmtest.Script(llmtest.Answer{Text: "Air scatters blue light."}) // or one from llm.Open
	handler := anthropic.Join(openai.NewServiceHandler(model, openai.Options{}))

	body := `{"max_tokens": 100, "messages": [{"role": "user", "content": "Why is the sky blue?"}]}`
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/v1/messages", strings.NewReader(body)))

	var message struct{ Content []struct{ Text string } }
	if err := json.NewDecoder(response.Body).Decode(&message); err != nil {
		log.Fatal(err)
	}
	fmt.Println(message.Content[0].Text)
	// Output: Air scatters blue light.
}
