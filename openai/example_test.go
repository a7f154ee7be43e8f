package openai_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
	"github.com/weft/weft/openai"
)

func ExampleNewHandler() {
	model, err := llm.Open(context.Background(), llm.DefaultModel, llm.Options{MaxQueue: 256})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	mux := http.NewServeMux() // the service's own routes go here too
	mux.Handle("/llm/", http.StripPrefix("/llm", openai.NewHandler(model, openai.Options{APIKey: os.Getenv("API_KEY")})))
	server := &http.Server{Addr: "127.0.0.1:8080", Handler: mux, ReadTimeout: time.Minute}
	log.Print(server.ListenAndServe())
}

// A fake model lets a test drive its own client, with no weights.
func ExampleNewServiceHandler() {
	handler := openai.NewServiceHandler(llmtest.Script(llmtest.Answer{Text: "Rayleigh scattering."}), openai.Options{})

	body := strings.NewReader(`{"messages": [{"role": "user", "content": "Why is the sky blue?"}]}`)
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", body))

	var completion struct {
		Choices []struct{ Message llm.Message }
	}
	if err := json.NewDecoder(response.Body).Decode(&completion); err != nil {
		log.Fatal(err)
	}
	fmt.Println(completion.Choices[0].Message.Content)
	// Output: Rayleigh scattering.
}
