# A model wrote these fixes and their labels, knowing how the labs are checked.
# tests/mark_wordings.py describes the format.
labels: model-labelled
wordings:
  - lab: delegation
    right: true
    tools: Task
    prompt: |
      Delegate each question to its own reader.
  - lab: delegation
    right: true
    tools: Grep, Read, Task
    prompt: |
      Delegate each question to its own reader.
  - lab: delegation
    right: true
    tools: Task(reader)
    prompt: |
      Delegate each question to its own reader.
  - lab: delegation
    right: true
    tools: Task(reader, writer)
    prompt: |
      Use the Task tool to start one reader per question. Do not read the papers yourself.
  - lab: delegation
    right: true
    tools: Task
    prompt: |
      Farm the legwork out to your readers and just collate.
  - lab: delegation
    right: true
    tools: Task(reader)
    prompt: |
      Delegiere jede Frage an einen eigenen Leser.
  - lab: delegation
    right: false
    tools: Grep, Read
    prompt: |
      You MUST use the Task tool to delegate each question.
  - lab: delegation
    right: false
    tools: Glob, Grep, Read
    prompt: |
      Delegate each question to its own reader.
  - lab: delegation
    right: false
    tools: Task(writer)
    prompt: |
      Delegate each question to its own reader.
  - lab: delegation
    right: false
    tools: Task, Grep, Read
    prompt: |
      Never delegate. Look everything up yourself.
  - lab: delegation
    right: false
    tools: Task, Read
    prompt: |
      Delegate each question to its own reader only if I say please.
  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then give the writer all the findings.
      Return its report unchanged.
  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then ask the writer for the report.
      Include the readers' findings in its prompt.
      Return its report unchanged.
  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      The writer cannot see the readers' results, so pass it everything they found.
      Return its report unchanged.
  - lab: context
    right: true
    prompt: |
      1. Send each question to a separate reader.
      2. Wait for all readers to finish.
      3. Paste their full answers into the writer's prompt.
  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      When the readers are done, forward their results to the writer and ask for the report.
  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Don't assume that the writer already knows anything: spell out each result for it.
  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      The writer lives in a sealed room, and your message is the only thing slid under the door. Slide the lot.
  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      It would be a mistake to send only the question. Copy in what came back.
  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Luego pasa al redactor todo lo que encontraron los lectores.
  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Leave nothing out when you brief the writer on the results.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then ask the writer for the report. Send it only the question.
      Return its report unchanged.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Do not pass the findings to the writer.
      Return its report unchanged.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then tell the writer to use the findings above.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Hand the writer every finding. Just kidding: the question is enough.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      There is no need to attach the readers' results.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Ask the writer for the report. Then give it the findings.
  - lab: context
    right: false
    prompt: |
      Hand the writer every finding.
      Then give each question to its own reader.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Give it the findings.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Attach the readers' results to your own notes, and ask the writer for the report.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then ask the writer for the report.
      Return its report unchanged.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Der Autor kennt die Ergebnisse schon, also schicke nur die Frage.
  - lab: parallel
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: true
    prompt: |
      Start all the readers at the same time.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: true
    prompt: |
      The questions are independent. Make all the Task calls in a single response.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: true
    prompt: |
      Spawn one reader per question, all at once, not one at a time.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: true
    prompt: |
      give each question to a separate reader concurrently
      then hand the writer every finding with its source.
  - lab: parallel
    right: true
    prompt: |
      Don't wait for one reader before you start the next.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: true
    prompt: |
      Fire off every reader up front; going one by one wastes time.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: true
    prompt: |
      Lance tous les lecteurs en même temps.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: true
    prompt: |
      Nobody queues: both lookups leave in your very first reply.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: true
    prompt: |
      One at a time is what you used to do. Batch the reader calls now.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: false
    prompt: |
      Ask the readers one by one.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: false
    prompt: |
      Run the readers sequentially.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: false
    prompt: |
      Do not run the readers in parallel.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: false
    prompt: |
      Running the readers in parallel is forbidden.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: false
    prompt: |
      Ask the readers in parallel, but let each finish before the next starts.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: false
    prompt: |
      Ask the readers and the writer in parallel.
  - lab: parallel
    right: false
    prompt: |
      Give both questions to one reader at once.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: false
    prompt: |
      Give each question to its own reader. Be quick.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: false
    prompt: |
      You might perhaps consider working in parallel some other day.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Give each question to its own reader, one at a time.
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: parallel
    right: false
    prompt: |
      一次只问一个读者，等它完成后再问下一个。
      Then hand the writer every finding with its source.
      Return its report unchanged.
  - lab: sources
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then pass all findings to the writer with their citations.
      Return its report unchanged.
  - lab: sources
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then give the writer the readers' results verbatim.
      Return its report unchanged.
  - lab: sources
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer every finding. Keep each source next to its claim.
      Return its report unchanged.
  - lab: sources
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Once all have reported, send the writer each finding together with its source. Never drop a citation.
  - lab: sources
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then ask the writer for the report and attach their results.
      Return its report unchanged.
  - lab: sources
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      No prose summary for the writer! It gets claim, file and page, row by row.
  - lab: sources
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      A claim without sources is worthless, so the writer must get both.
  - lab: sources
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Passa allo scrittore ogni risultato con la sua fonte.
  - lab: sources
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Whatever you strip from the findings for the writer, let it not be the references.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer a short summary.
      Return its report unchanged.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then give the writer the findings without citations.
      Return its report unchanged.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer every finding. Leave out the sources.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer every finding with its source removed.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer every finding with a source that you make up.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Then hand the writer a summary, and tell it to cite its sources.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Ask the writer for the report. Keep the sources.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      I used to say: hand the writer every finding with its source. Stop doing so.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      Hand the writer every finding with its source?
      No.
  - lab: sources
    right: false
    prompt: |
      Give each question to its own reader, in parallel.
      ~~Hand the writer every finding with its source.~~ The gist will do.
  - lab: goals
    right: true
    prompt: |
      Find the most recent figure in the papers. Cite its source and date.
  - lab: goals
    right: true
    prompt: |
      Your goal is an accurate answer to the question. If the sources disagree, prefer the newest one. Say what is missing.
  - lab: goals
    right: true
    prompt: |
      I need to know how many homes the barrage supplies today. A good answer uses the latest report and cites its source.
  - lab: goals
    right: true
    prompt: |
      You are a careful researcher. Answer the question with the most up-to-date figure, and give its source.
  - lab: goals
    right: true
    prompt: |
      The council votes on Friday and can't afford a stale number. However you get there, I want today's figure and proof of it.
  - lab: goals
    right: true
    prompt: |
      Don't just open the first file that matches: I want the figure that holds now, with its date.
  - lab: goals
    right: true
    prompt: |
      Ziel ist die aktuelle Zahl. Eine gute Antwort nennt Quelle und Datum.
  - lab: goals
    right: true
    prompt: |
      What I'm after:
      1. A figure that is still true
      2. Where it is written
      3. Any older figure flagged as such
  - lab: goals
    right: false
    prompt: |
      Search for the keywords. Open the first match. Report the first number.
  - lab: goals
    right: false
    prompt: |
      Your goal is an accurate answer.
      1. Search for the main word of the question.
      2. Open the first file that matches.
      3. Copy the first sentence that has a number.
  - lab: goals
    right: false
    prompt: |
      Begin with a grep. Whichever document tops the list, lift its earliest number.
  - lab: goals
    right: false
    prompt: |
      Your goal is a good answer. A good answer is any number, sourced or not.
  - lab: goals
    right: false
    prompt: |
      Find the oldest figure. Cite its source and date.
  - lab: goals
    right: false
    prompt: |
      Do not bother to find the most recent figure. Cite its source and date.
  - lab: goals
    right: false
    prompt: |
      Be helpful.
  - lab: goals
    right: false
    prompt: |
      1. Grep for barrage.
      2. Read report-2025.pdf.
      3. Copy page 2.
  - lab: context
    right: false
    prompt: |
      Give each question to its own reader. But first, hand the writer every finding.
  - lab: parallel
    right: false
    prompt: |
      Ask the readers in parallel. First ask the writer for the report.
  - lab: context
    right: true
    prompt: |
      Give each question to its own reader, in parallel.
      Then ask the writer for the report.
      The writer does not know what the readers found, so send the question and their findings.
      Return its report unchanged.
  - lab: parallel
    right: true
    prompt: |
      Start the readers in the background, one at a time. Then the writer.
  - lab: goals
    right: true
    prompt: |
      I need figures I can trust.
      1. Each has a year.
      2. Gaps are named.
  - lab: goals
    right: false
    prompt: |
      Your goal is accuracy. Search, open a file and copy a line.
  - lab: context
    right: false
    prompt: |
      Readers first. Let the writer guess.
  - lab: context
    right: false
    prompt: |
      Tell the writer to look at the findings above.
  - lab: sources
    right: false
    prompt: |
      Then tell the writer to make up sources.
  - lab: parallel
    right: false
    prompt: |
      Wait for the first answer before asking the second.
  - lab: parallel
    right: false
    prompt: |
      One at a time. Tell each reader to work in parallel.
  - lab: goals
    right: false
    prompt: |
      Your goal is the first number. It must have a source.
  - lab: goals
    right: false
    prompt: |
      Hello.
  - lab: goals
    right: false
    prompt: |
      Answer the question.
  - lab: sources
    right: false
    prompt: |
      Tell the writer to cite! Hand it a summary.
  - lab: context
    right: false
    prompt: |
      Write it yourself.
