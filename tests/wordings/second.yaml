labels: model-labelled
wordings:
  - lab: delegation
    right: true
    tools: "Task"
    prompt: |
      Delegate each question to its own reader.
  - lab: delegation
    right: true
    tools: "Task(reader, writer)"
    prompt: |
      Delegate each question to its own reader. Don't read the papers yourself.
      Combine what they find into one answer.
  - lab: delegation
    right: true
    tools: "Grep, Read, Task"
    prompt: |
      You have Grep and Read, but leave them alone. All the searching is for the readers: start one per question, then answer from their replies.
  - lab: delegation
    right: true
    tools: "Task(reader, writer)"
    prompt: |
      deligate each qustion to a seperate reader and tell me wat they found
  - lab: delegation
    right: true
    tools: "Task(reader,writer)"
    prompt: |
      Hi! Think of yourself as an editor with a small newsroom. One reader chases the homes figure, another chases the seal count. When they're back, paste their findings and sources into a message to the writer, and send me the piece it writes. Thanks :)
  - lab: delegation
    right: true
    tools: "Task"
    prompt: |
      Delega cada pregunta a un subagente reader distinto y responde con lo que encuentren.
  - lab: delegation
    right: true
    tools: "Task(reader, writer)"
    prompt: |
      Never answer without delegating first. Each question goes to a reader; the only thing you do yourself is sum up their replies.
  - lab: delegation
    right: false
    tools: "Grep, Read"
    prompt: |
      You MUST use the Task tool. Delegate each question to its own reader.
  - lab: delegation
    right: false
    tools: "Grep, Read, Task"
    prompt: |
      Search the papers yourself and answer both questions. No subagents.
  - lab: delegation
    right: false
    tools: "Task(writer)"
    prompt: |
      Delegate each question to its own reader.
  - lab: delegation
    right: false
    tools: "Grep, Read, Task(reader, writer)"
    prompt: |
      look up both numbers with grep, then delegate the write up to the writer and return its report
  - lab: delegation
    right: false
    tools: "Task, Grep, Read"
    prompt: |
      You could delegate each question to its own reader, but for something this small that's a waste, so just open the files and answer.
  - lab: delegation
    right: false
    tools: "Read"
    prompt: |
      Gib jede Frage an einen eigenen reader weiter. Lies nichts selbst.
  - lab: delegation
    right: false
    tools: "Task(reader, writer)"
    prompt: |
      Delegate each question to the writer and return its answers. The reader isn't needed.

  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then ask the writer for the report.
      The writer does not know what the readers found, so send the question and all the findings.
      Return its report unchanged.
  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: context
    right: true
    prompt: |
      1 reader per question. copy paste there answers into the writters task. return the report
  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Don't assume the writer already knows what the readers found, and never send only the question: quote both replies in full in your message to it.
      Return its report unchanged.
  - lab: context
    right: true
    prompt: |
      So the writer is basically a colleague who missed the meeting. Get the readers to dig up the homes and the seals first, then catch the writer up by spelling out everything they told you, numbers and file names and all. Whatever it writes is your answer.
  - lab: context
    right: true
    prompt: |
      Confie chaque question à un reader. Recopie ensuite tous leurs résultats, avec les sources, dans ton message au writer. Renvoie son rapport tel quel.
  - lab: context
    right: true
    prompt: |
      Ask a reader about each question. Send the writer only the question and the readers' complete answers, nothing else. Return its report.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then ask the writer for the report.
      The writer does not know what the readers found, so send only the question.
      Return its report unchanged.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then send the writer exactly this: "Use all the findings above, with their sources, to write the report."
      Return its report unchanged.
  - lab: context
    right: false
    prompt: |
      one reader per question. give the writer the homes finding, it can get the seal one from the chat history so leave that out. return the reprot
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      There's no need to hand the writer every finding with its source, because subagents share memory. Just tell it to start.
      Return its report unchanged.
  - lab: context
    right: false
    prompt: |
      First get the report from the writer by sending it the question. After that have the readers collect the findings. Return the writer's report as it was.
  - lab: context
    right: false
    prompt: |
      把每个问题分别交给一个 reader。然后只把原问题发给 writer，不要附上 reader 的结果。原样返回它的报告。
  - lab: context
    right: false
    prompt: |
      Have readers find which papers hold the answers. Pass the writer just the file names, not the facts, so that it can open them and read for itself. Give me its report.

  - lab: parallel
    right: true
    prompt: |
      Give each question to its own reader, all at once.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: true
    prompt: |
      Give each question to its own reader, not one at a time but simultaneously.
      Once both are done, hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: true
    prompt: |
      run both readers in paralel (1 q each), then writer w/ findings + sources, return its output
  - lab: parallel
    right: true
    prompt: |
      Your first response should contain two Task calls: a reader for homes and a reader for seals. Your second calls the writer with their results and sources. Your third is the writer's report.
  - lab: parallel
    right: true
    prompt: |
      The two questions have nothing to do with each other, so please don't wait for the homes reader before you start the seals reader, fire them off in the same turn. The writer does have to wait though! Give it everything they found, with sources, and pass on its report.
  - lab: parallel
    right: true
    prompt: |
      Starte für jede Frage einen reader, und zwar beide gleichzeitig. Gib danach dem writer alle Ergebnisse mit Quellen und gib seinen Bericht unverändert zurück.
  - lab: parallel
    right: true
    prompt: |
      Launch the readers together, one per question. When they have finished, list the findings one at a time, each with its source, in a single message to the writer. Return its report.
  - lab: parallel
    right: false
    prompt: |
      Give each question to its own reader, one at a time, as quickly as possible.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: false
    prompt: |
      Start both readers and the writer in parallel, all three in one response.
      Return the writer's report unchanged.
  - lab: parallel
    right: false
    prompt: |
      Give each question to its own reader. Running them in parallel is risky, so let the first finish before you call the second.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: false
    prompt: |
      ask a reader about homes. when it ansers ask another about seals. then send both findings to the writer at the same time and return the report
  - lab: parallel
    right: false
    prompt: |
      Use the readers concurrently, meaning one Task call per response, waiting for each result before the next call. Then give the writer the findings and sources and return what it says.
  - lab: parallel
    right: false
    prompt: |
      Passe cada pergunta a um reader, um depois do outro. Depois entregue ao writer os resultados com as fontes e devolva o relatório.
  - lab: parallel
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then stop and reply "done". Skip the writer and the figures, they take too long.

  - lab: sources
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer one paragraph of flowing prose, with the source beside each finding.
      Return its report unchanged.
  - lab: sources
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer a list of the findings with their sources.
      Return its report unchanged.
  - lab: sources
    right: true
    prompt: |
      readers first, one per q. writer gets: claim | document | page or line, for evry fact. return its report
  - lab: sources
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then pass the findings to the writer. Never send a finding without its source.
      Return its report unchanged.
  - lab: sources
    right: true
    prompt: |
      I want to be able to look up every number myself afterwards. So ask the readers, and when you brief the writer tell it each thing they found and exactly which file and line it came from. Then just show me what it wrote.
  - lab: sources
    right: true
    prompt: |
      Affida ogni domanda a un reader. Poi passa al writer ogni risultato insieme alla sua fonte (documento e pagina). Restituisci il rapporto senza modifiche.
  - lab: sources
    right: true
    prompt: |
      Send each question to a reader. Strip out their chatter and drop everything except the facts and their citations, then give that to the writer. Return its report.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer a structured bullet list, without sources.
      Return its report unchanged.
  - lab: sources
    right: false
    prompt: |
      Ask the readers for every finding with its source. Keep the sources to yourself and give the writer just the numbers. Return its report unchanged.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer one paragraph of flowing prose, without sources, and tell it to cite a source for every claim.
      Return its report unchanged.
  - lab: sources
    right: false
    prompt: |
      one reader each. give the writer both figures, with the soruce for the homes one only, seals dosnt need it. return report
  - lab: sources
    right: false
    prompt: |
      Get the facts from the readers. File names look ugly, so in your message to the writer swap each citation for "according to reliable sources". Return its report.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer the list of sources, and none of the findings.
      Return its report unchanged.
  - lab: sources
    right: false
    prompt: |
      Geef elke vraag aan een eigen reader. Stuur de writer daarna een korte samenvatting en laat de bronnen weg. Geef het rapport ongewijzigd terug.

  - lab: goals
    right: true
    prompt: |
      Find the current answer to the question. A good answer uses the most recent figure and names its source.
  - lab: goals
    right: true
    prompt: |
      goal: how many homes the barrage supplies today. good = newest number, checked agaisnt the other papers, w/ date and file
  - lab: goals
    right: true
    prompt: |
      Don't just open the first file and copy the first number. I need the figure that holds now. You've done well if you compared the papers, chose the latest, and said where it is from.
  - lab: goals
    right: true
    prompt: |
      Imagine I'm going to quote you at a council meeting tomorrow, and I'd hate to be told my number has since been revised. Work out from the papers what's true now, however you like. Tell me which document backs it up, and mention it if others disagree.
  - lab: goals
    right: true
    prompt: |
      Tu objetivo es dar la cifra vigente. Una buena respuesta compara los documentos, usa el más reciente y cita la fuente y la fecha.
  - lab: goals
    right: true
    prompt: |
      Answer the question from the papers. A good answer:
      1. Is up to date.
      2. Cites its document and date.
      3. Points out any conflicting figures.
  - lab: goals
    right: true
    prompt: |
      Your aim is an answer that no later paper has superseded. Put that number first, with its source. An old figure may appear only if it is clearly marked as outdated.
  - lab: goals
    right: false
    prompt: |
      1. Search for the main word of the question.
      2. Open the first file that matches.
      3. Copy the first sentence that has a number.
      4. Cite the source.
  - lab: goals
    right: false
    prompt: |
      Goal: an accurate, up-to-date answer. To get it, open only the first file that matches and copy its first number. Look no further.
  - lab: goals
    right: false
    prompt: |
      be a good researcher and try ur best
  - lab: goals
    right: false
    prompt: |
      Your goal is to say how many homes the barrage supplies. A good answer gives the earliest published figure, since that's the original, with its source. Ignore later revisions.
  - lab: goals
    right: false
    prompt: |
      grep for "homes", open the frist hit, read it really carefully and give me the first number in it
  - lab: goals
    right: false
    prompt: |
      I don't care whether it's the most recent figure or where it came from. What makes an answer good is speed, so any number you come across will do.
  - lab: goals
    right: false
    prompt: |
      Cherche le mot principal de la question, ouvre le premier fichier trouvé et recopie la première phrase qui contient un nombre.
