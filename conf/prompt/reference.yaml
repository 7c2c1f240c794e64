# The benchmark's format. Every other format inherits what it leaves out from this one.
letters: "Question: {question}\n{options}\nAnswer:"
option: "{mark}. {option}" # one line of {options}
marks: letters
continuation: " {mark}"
cloze: "Question: {question}\nAnswer:"
cloze_prior: "Answer:" # the context whose score protocol.normalize=pmi subtracts
pair: "{question}\nAnswer: {option}"
