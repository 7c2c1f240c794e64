# A sentence in place of "Answer:".
letters: "Question: {question}\n{options}\nThe correct answer is"
